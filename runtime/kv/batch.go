package kv

import (
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Batch is messages that are committed together. If any writes, their buckets must be locked.
type Batch struct {
	session *Session
	values  map[Key]Value
}

// NewBatch starts after all that is committed. A session has one at a time.
func (s *Session) NewBatch() *Batch { return &Batch{session: s} }

func (b *Batch) get(k Key) Value {
	if v, ok := b.values[k]; ok {
		return v
	}
	return b.session.buckets.Get(k)
}

// Accept adds a message, unless it would have seen something else had it run just now.
// One that only reads need not be up to date with other writers than its own mediation.
func (b *Batch) Accept(t *Txn) bool {
	if t == nil {
		return true
	}
	s := b.session
	for i := range t.uses {
		u := &t.uses[i]
		if u.read && (t.Mark() > 0 || u.guessed || s.written[u.Key]) && b.get(u.Key) != u.seen {
			return false
		}
		if u.changed && u.blind {
			was := b.get(u.Key)
			sum, err := abi.Sum(was.Text, was.Found, u.added)
			if err != nil && was != u.seen {
				return false
			} else if err == nil {
				u.now.Text = sum
			}
		}
	}
	if t.Mark() > 0 && b.values == nil {
		b.values = map[Key]Value{}
	}
	if t.Mark() > 0 && s.written == nil {
		s.written = map[Key]bool{}
	}
	for i := range t.uses {
		if u := &t.uses[i]; u.changed {
			b.values[u.Key], s.written[u.Key] = u.now, true
		}
	}
	return true
}

// Pack returns the batch's writes, each key once, for Buckets.Apply.
func (b *Batch) Pack() (writes abi.Fields) {
	for k, v := range b.values {
		writes = Write{k, v}.AppendTo(writes)
	}
	return writes
}
