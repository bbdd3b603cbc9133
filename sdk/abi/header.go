package abi

import (
	"bytes"
	"errors"
	"iter"
	"strconv"
	"strings"
)

// Header is a run of "Name: value\r\n" lines, as NATS carries them. Keeping
// that form lets a message cross the bus without its headers being decoded.
// Names are case-sensitive and may repeat. Only Append changes its receiver.
type Header []byte

// Next splits off the first line. A line with no colon has a nil name.
func (h Header) Next() (name, value []byte, rest Header) {
	line := []byte(h)
	if end := bytes.IndexByte(h, '\n'); end >= 0 {
		line, rest = h[:end], h[end+1:]
	}
	colon := bytes.IndexByte(line, ':')
	if colon < 0 {
		return nil, line, rest
	}
	value = line[colon+1:]
	for len(value) > 0 && isBlank(value[0]) {
		value = value[1:]
	}
	for n := len(value); n > 0 && (isBlank(value[n-1]) || value[n-1] == '\r'); n-- {
		value = value[:n-1]
	}
	return line[:colon], value, rest
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// All yields each name and value in order. Both point into h.
func (h Header) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := h; len(rest) > 0; {
			var name, value []byte
			if name, value, rest = rest.Next(); !yield(name, value) {
				return
			}
		}
	}
}

// Lookup returns the first value of name, pointing into h.
func (h Header) Lookup(name string) (value []byte, ok bool) {
	for len(h) > len(name) {
		if h[len(name)] == ':' && string(h[:len(name)]) == name {
			_, value, _ = h.Next()
			return value, true
		}
		end := bytes.IndexByte(h, '\n')
		if end < 0 {
			break
		}
		h = h[end+1:]
	}
	return nil, false
}

// Get returns the first value of name, or "".
func (h Header) Get(name string) string {
	value, _ := h.Lookup(name)
	return string(value)
}

// Map returns the values of each name.
func (h Header) Map() map[string][]string {
	m := map[string][]string{}
	for name, value := range h.All() {
		m[string(name)] = append(m[string(name)], string(value))
	}
	return m
}

// Append adds a line as the built-in append would. See CheckField.
func Append[N, V string | []byte](h Header, name N, value V) Header {
	h = append(h, name...)
	h = append(h, ':', ' ')
	h = append(h, value...)
	return append(h, '\r', '\n')
}

// Filter returns a copy with the lines whose name keep accepts.
func (h Header) Filter(keep func(name []byte) bool) Header {
	out := make(Header, 0, len(h)+64)
	for name, value := range h.All() {
		if keep(name) {
			out = Append(out, name, value)
		}
	}
	return out
}

// Without returns a copy that lacks name.
func (h Header) Without(name string) Header {
	return h.Filter(func(n []byte) bool { return string(n) != name })
}

// With returns a copy in which name has only this value. See CheckField.
func (h Header) With(name, value string) Header {
	return Append(h.Without(name), name, value)
}

// CheckField reports why a name and value cannot be a header line.
func CheckField[T string | []byte](name, value T) error {
	if len(name) == 0 {
		return errors.New("a header has no name")
	}
	for i := range len(name) {
		if c := name[i]; c <= ' ' || c > '~' || c == ':' {
			return errors.New("header name " + quote(string(name)) + " must be ASCII with no space or colon")
		}
	}
	for i := range len(value) {
		if c := value[i]; c == '\r' || c == '\n' {
			return errors.New("the value of header " + quote(string(name)) + " holds a line break")
		}
	}
	return nil
}

func quote(s string) string { return strconv.Quote(s[:min(len(s), 80)]) }

// SplitPath returns the addresses in a ForwardPathHeader value.
func SplitPath(value string) []string {
	var path []string
	for address := range strings.SplitSeq(value, ",") {
		if address = strings.TrimSpace(address); address != "" {
			path = append(path, address)
		}
	}
	return path
}

// WithPath returns a copy of h that has this forward path.
func (h Header) WithPath(path []string) Header {
	if len(path) == 0 {
		return h.Without(ForwardPathHeader)
	}
	return h.With(ForwardPathHeader, strings.Join(path, ","))
}

// Path returns the forward path. Repeated lines count as one list.
func (h Header) Path() []string {
	if _, ok := h.Lookup(ForwardPathHeader); !ok {
		return nil
	}
	var path []string
	for name, value := range h.All() {
		if string(name) == ForwardPathHeader {
			path = append(path, SplitPath(string(value))...)
		}
	}
	return path
}
