package message

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"slices"
	"strings"
)

// A Bus-Seal has one code for each of these groups of headers, so that an
// external mediation may keep some of them and not others.
var sealed = [...][]string{
	{HeaderID, HeaderUser, HeaderHops, HeaderReplayed},
	{
		HeaderExceptionReason, HeaderExceptionDetail, HeaderExceptionDestination, HeaderExceptionHandler, HeaderExceptionAttempts,
		HeaderExceptionTime, HeaderExceptionPoint, HeaderExceptionSubscription, HeaderExceptionPath,
	},
	{HeaderForwardPath},
	{HeaderReplyTo},
}

const codeSize = 15

// Sealer shows that a result's headers are those that the bus gave out. It is for one goroutine.
type Sealer struct {
	mac hash.Hash
	buf []byte
}

// NewSealer returns the sealer of one queue.
func NewSealer(key []byte, queue string) *Sealer {
	return &Sealer{mac: hmac.New(sha256.New, append(bytes.Clone(key), queue...))}
}

// code appends nothing if h has none of the group.
func (s *Sealer) code(dst []byte, h Header, group int) []byte {
	id, _ := h.Lookup(HeaderID)
	s.buf = append(append(s.buf[:0], byte(group)), id...)
	found := false
	for _, want := range sealed[group] {
		s.buf = append(s.buf, 0)
		for name, value := range h.All() {
			if string(name) == want {
				s.buf, found = append(append(s.buf, value...), '\n'), true
			}
		}
	}
	if !found {
		return dst
	}
	s.mac.Reset()
	s.mac.Write(s.buf)
	s.buf = s.mac.Sum(s.buf[:0])
	return base64.RawURLEncoding.AppendEncode(dst, s.buf[:codeSize])
}

// Append adds the Bus-Seal of h to dst.
func (s *Sealer) Append(dst, h Header) Header {
	dst = append(dst, HeaderSeal+": "...)
	for group := range sealed {
		dst = append(s.code(dst, h, group), '.')
	}
	return append(dst, '\r', '\n')
}

// Intact returns those of the groups in h that are as they were sealed.
func (s *Sealer) Intact(h Header) Header {
	codes, names := strings.Split(h.Get(HeaderSeal), "."), []string{}
	for group := range min(len(codes), len(sealed)) {
		if hmac.Equal([]byte(codes[group]), s.code(nil, h, group)) {
			names = append(names, sealed[group]...)
		}
	}
	return h.Filter(func(name []byte) bool { return slices.Contains(names, string(name)) })
}
