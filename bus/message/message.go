// Package message defines messages, their headers and ids, the names of
// destinations and points, and the packed form in which the bus stores them.
package message

import "github.com/waypost-bus/waypost/sdk/abi"

// Header is a message's headers, undecoded.
type Header = abi.Header

// Message is never changed in place, so its bytes may be shared.
type Message struct {
	Header Header
	Body   []byte
}

// Size is the number of bytes in the headers and the body.
func (m Message) Size() int { return len(m.Header) + len(m.Body) }

// SourceID names something that entries are moved from. Creating it anew gives
// it another epoch, so that no target takes its new entries for old ones.
type SourceID struct {
	Name  string `json:"name"`
	Epoch uint64 `json:"epoch"`
}

// Position is an entry's place within one epoch of its source. The zero value
// comes before every entry.
type Position struct {
	Seq   uint64 `json:"seq"`   // the stream sequence of the record that holds it
	Index uint64 `json:"index"` // counts the source's entries from 1, and alone gives their order
}

// After reports whether p comes later than q.
func (p Position) After(q Position) bool { return p.Index > q.Index }

// Entry is a message on its way from a source to a point.
type Entry struct {
	Pos Position
	To  Point
	Msg Message
}

// Skip returns the entries that come after pos.
func Skip(entries []Entry, pos Position) []Entry {
	for len(entries) > 0 && !entries[0].Pos.After(pos) {
		entries = entries[1:]
	}
	return entries
}

// Fit returns the longest prefix of entries within both limits, but at least one entry.
func Fit(entries []Entry, maxCount, maxBytes int) []Entry {
	for i := range entries {
		if maxBytes -= entries[i].Msg.Size(); i > 0 && (i >= maxCount || maxBytes < 0) {
			return entries[:i]
		}
	}
	return entries
}
