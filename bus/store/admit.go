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

	Unsure bool             // a try may have stored it, whatever Err says
	pos    message.Position // in a cluster

	Number    uint64 // counts the point's messages; kept if it is already set
	Duplicate bool
	Err       error // flow.ErrFull and ErrTooManyIDs mean that it was not stored
}

const maxWaits = 1000

var errBeingStored = fmt.Errorf("an earlier send with this %s is still being stored", message.HeaderMsgID)

// Admit implements Point. sends must be within GroupCount and GroupBytes.
func (p *point) Admit(ctx context.Context, sends []Send) {
	p.writing.Lock()
	defer p.writing.Unlock()
	todo := make([]*Send, len(sends))
	for i := range sends {
		todo[i] = &sends[i]
	}
	for waits := 0; len(todo) > 0 && waits < maxWaits; {
		before := len(todo)
		if todo = p.admit(ctx, todo); len(todo) == before {
			waits++
			time.Sleep(time.Millisecond) // their originals are being stored at another point
		}
	}
	for _, s := range todo {
		s.Err = fmt.Errorf("%w: send it again", errBeingStored)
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
	room, taken := p.self.room(true), make([]*Send, 0, len(sends))
	for _, s := range sends {
		original, state := p.ids.claim(s.ID, len(taken) < room)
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
			taken = append(taken, s)
		}
	}
	if err := p.writeSends(ctx, message.SourceID{}, taken); err != nil {
		err = inDoubt(err)
		for _, s := range taken {
			s.Err = err
		}
	}
	return undecided
}

// writeSends stores sends whose ids are claimed. writing is held.
func (p *point) writeSends(ctx context.Context, from message.SourceID, sends []*Send) error {
	if len(sends) == 0 {
		return nil
	}
	entries := make([]message.Entry, len(sends))
	for i, s := range sends {
		entries[i] = message.Entry{Pos: s.pos, Msg: s.Msg}
	}
	var numbers []uint64
	err := p.commit(from, entries[len(entries)-1].Pos, func() (err error) {
		numbers, err = p.self.write(ctx, from, entries)
		return err
	})
	for i, s := range sends {
		if err != nil {
			p.doubtful, p.stale = append(p.doubtful, s.ID), true
			continue
		}
		s.Number = cmp.Or(s.Number, numbers[i])
		p.remember(s.ID, s.Number)
	}
	return err
}

// remember records the id of a stored send, if it has a Nats-Msg-Id. writing is held.
func (p *point) remember(id message.ID, number uint64) {
	if _, isHash := id.Key(); isHash {
		known := knownID{id: id, number: number}
		p.ids.add(known)
		if p.lasting() {
			p.unsavedIDs = append(p.unsavedIDs, known)
		}
	}
}

// sendID is the ID of a stored Send.
func sendID(m message.Message) (id message.ID) {
	if once, ok := m.Header.Lookup(message.HeaderOnce); ok {
		id, _ = message.ParseID(once)
	} else {
		id, _ = m.ID()
	}
	return id
}
