package sdk

import (
	"iter"
	"slices"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Header holds a message's headers in order. Names are case-sensitive and kept
// as typed. Setting a name with a space or colon, or a value with a line
// break, fails the message. Assigning a Header copies it.
type Header struct {
	lines abi.Header
	err   error
}

// Get returns the first value of name, or "".
func (h *Header) Get(name string) string { return h.lines.Get(name) }

// Values returns every value of name.
func (h *Header) Values(name string) []string {
	var values []string
	for n, v := range h.lines.All() {
		if string(n) == name {
			values = append(values, string(v))
		}
	}
	return values
}

// All yields each name and value in order.
func (h *Header) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for n, v := range h.lines.All() {
			if !yield(string(n), string(v)) {
				return
			}
		}
	}
}

// Set makes value the only value of name.
func (h *Header) Set(name, value string) {
	h.Del(name)
	h.Add(name, value)
}

// Add gives name one more value.
func (h *Header) Add(name, value string) {
	if err := abi.CheckField(name, value); err != nil {
		h.fail(err)
		return
	}
	// Clipped, so that a copy of h never sees this line.
	h.lines = abi.Append(slices.Clip(h.lines), name, value)
}

// Del removes every value of name.
func (h *Header) Del(name string) {
	if _, ok := h.lines.Lookup(name); ok {
		h.lines = h.lines.Without(name)
	}
}

func (h *Header) fail(err error) {
	if h.err == nil {
		h.err = err
	}
}
