package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
)

// Send is one message from the front door, and what became of it.
type Send struct {
	Msg message.Message
	ID  message.ID // for a duplicate, Admit puts the original's here

	// Kept is the Bus-Id of an external mediation's result, whose ID only tells repeats.
	Kept *message.ID

	Number    uint64 // counts the point's messages; kept if it is already set
	Duplicate bool
	Err       error // flow.ErrFull and ErrTooManyIDs mean that it was not stored
}

// Admit implements Point. sends must be within GroupCount and GroupBytes.
func (p *point) Admit(ctx context.Context, sends []Send) {
	p.writing.Lock()
	defer p.writing.Unlock()
	todo := make([]*Send, len(sends))
	for i := range sends {
		todo[i] = &sends[i]
	}
	const patience = 1000
	for waits := 0; len(todo) > 0 && waits < patience; {
		before := len(todo)
		if todo = p.admit(ctx, todo); len(todo) == before {
			waits++
			time.Sleep(time.Millisecond) // their originals are being stored at another point
		}
	}
	for _, s := range todo {
		s.Err = fmt.Errorf("an earlier send with this %s is still being stored: send it again", message.HeaderMsgID)
	}
}

// admit makes one write. It returns the repeats of sends that were not yet
// stored, whose answer depends on how those fare.
func (p *point) admit(ctx context.Context, sends []*Send) (undecided []*Send) {
	if err := p.refresh(ctx); err != nil {
		for _, s := range sends {
			s.Err = err
		}
		return nil
	}
	ids, room := p.store.ids, p.self.room(true)
	taken, entries := make([]*Send, 0, len(sends)), make([]message.Entry, 0, len(sends))
	for _, s := range sends {
		original, state := ids.claim(s.ID, len(taken) < room)
		switch {
		case state == idStored:
			s.ID, s.Number, s.Duplicate = original.id, original.number, true
		case state == idBeingStored:
			undecided = append(undecided, s)
		case state == idRefused:
			s.Err = ErrTooManyIDs
		case len(taken) >= room:
			s.Err = flow.ErrFull
		default:
			taken, entries = append(taken, s), append(entries, message.Entry{Msg: s.Msg})
		}
	}
	if len(taken) == 0 {
		return undecided
	}

	var numbers []uint64
	err := p.commit(message.SourceID{}, message.Position{}, func() (err error) {
		numbers, err = p.self.write(ctx, message.SourceID{}, entries)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%w; it may or may not be stored, so send it again with the same %s", err, message.HeaderMsgID)
	}
	for i, s := range taken {
		if s.Err = err; err != nil {
			p.doubtful = append(p.doubtful, s.ID)
			continue
		}
		s.Number = cmp.Or(s.Number, numbers[i])
		p.remember(s.ID, s.Number)
	}
	return undecided
}

// remember records the id of a stored send, if it has a Nats-Msg-Id. writing is held.
func (p *point) remember(id message.ID, number uint64) {
	if _, isHash := id.Key(); isHash {
		known := knownID{id: id, number: number}
		p.store.ids.add(known)
		if !p.memory {
			p.unsavedIDs = append(p.unsavedIDs, known)
		}
	}
}

// rememberSend is remember for a send that a scan found.
func (p *point) rememberSend(m message.Message, number uint64) {
	if once, ok := m.Header.Lookup(message.HeaderOnce); ok {
		id, _ := message.ParseID(once)
		p.remember(id, number)
	} else if id, ok := m.ID(); ok {
		p.remember(id, number)
	}
}
