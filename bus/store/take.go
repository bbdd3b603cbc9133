package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
)

const moveKey = "move"

// moveSource is the source of every move. One runs at a time, and numbers its
// entries from the furthest cursor.
var moveSource = message.SourceID{Name: "operator", Epoch: 1}

// Take says which messages leave a point by an operator's hand.
type Take struct {
	From         message.Point
	Subscription string
	// Entries have their positions at From, in order. Either each has a To, or
	// none has, and they are discarded.
	Entries []message.Entry
	Locked  bool // also take those that a consumer holds
}

// Taken is what became of them. The rest had gone by themselves.
type Taken struct {
	Count int
	Left  map[string]int // by reason
	// Stopped means that no later message may be taken either.
	Stopped bool
}

// taking is a Take in progress.
type taking struct {
	Take
	Taken
	ledgers []claimedLedger
}

func (t *taking) keep(want func(message.Entry) bool) {
	t.Entries = slices.DeleteFunc(t.Entries, func(e message.Entry) bool { return !want(e) })
}

// move is written before any entry is. Whatever happens next, the cursor then
// says which entries have arrived: those leave the source, and the rest stay.
type move struct {
	From         message.Point `json:"from"`
	Epoch        uint64        `json:"epoch"`
	Subscription string        `json:"subscription,omitempty"`
	After        uint64        `json:"after"`   // the cursor before it
	Indexes      []uint64      `json:"indexes"` // at From, in the order of moving
}

// Take moves or discards messages, each exactly once. The flows out of a
// mediation point or journal must be stopped. Once it has begun, it gives up only
// when ctx ends, which must mean that the bus stops.
func (s *Store) Take(ctx context.Context, take Take) (Taken, error) {
	s.moving.Lock()
	defer s.moving.Unlock()
	p, t := s.Point(take.From), &taking{Take: take, Taken: Taken{Left: map[string]int{}}}
	m := move{From: t.From, Epoch: p.base().epoch, Subscription: t.Subscription}
	var err error
	if _, isQueue := p.(*Queue); !isQueue {
		err = s.settle(ctx, p)
	}
	if err == nil {
		err = p.claim(ctx, t)
	}
	discarding := len(t.Entries) > 0 && t.Entries[0].To == ""
	if err == nil && len(t.Entries) > 0 {
		slices.SortStableFunc(t.Entries, func(a, b message.Entry) int { return cmp.Compare(a.To, b.To) })
		for _, e := range t.Entries {
			m.Indexes = append(m.Indexes, e.Pos.Index)
		}
		if !discarding {
			err = s.transfer(ctx, &m, t.Entries)
		}
	}
	flow.Persist(ctx, s.log, &flow.Trouble{}, func(ctx context.Context) (err error) {
		if t.Count = len(m.Indexes); !discarding {
			t.Count, err = s.arrived(ctx, m)
		}
		if err == nil {
			err = s.drop(ctx, m, t.Count)
		}
		if err == nil {
			err = p.unclaim(ctx, t)
		}
		return err
	})
	return t.Taken, cmp.Or(err, ctx.Err())
}

func (s *Store) transfer(ctx context.Context, m *move, entries []message.Entry) error {
	cursor, err := s.cursor(ctx, moveSource)
	if m.After = cursor.Index; err != nil {
		m.Indexes = nil
		return err
	}
	if err := s.Shelf.PutJSON(ctx, moveKey, m); err != nil {
		return err
	}
	for i := range entries {
		entries[i].Pos = message.Position{Index: m.After + 1 + uint64(i)}
	}
	for len(entries) > 0 {
		to, n := entries[0].To, 1
		for n < len(entries) && entries[n].To == to {
			n++
		}
		if cursor, err = s.Point(to).Append(ctx, moveSource, entries[:n]); errors.Is(err, flow.ErrFull) {
			return fmt.Errorf("%s is %w: max_messages is %d", to.Describe(), err, s.Point(to).Limit())
		} else if err != nil {
			return err
		}
		entries = message.Skip(entries, cursor)
	}
	return nil
}

func (s *Store) arrived(ctx context.Context, m move) (int, error) {
	cursor, err := s.cursor(ctx, moveSource)
	return min(len(m.Indexes), int(max(cursor.Index, m.After)-m.After)), err
}

// drop takes the first n of a move from its source, and records that.
func (s *Store) drop(ctx context.Context, m move, n int) error {
	if n == 0 {
		return nil
	}
	p := s.Point(m.From).base()
	p.writing.Lock()
	p.touch() // before anyone can see the change, so that no checkpoint skips it
	p.self.drop(m.Subscription, roaring64.BitmapOf(m.Indexes[:n]...))
	p.writing.Unlock()
	p.changed.Notify()
	return p.checkpoint(ctx, false)
}

// recoverMove finishes the last move. If that was done, it changes nothing.
func (s *Store) recoverMove(ctx context.Context) error {
	var m move
	if err := s.Shelf.GetJSON(ctx, moveKey, &m); err != nil {
		return err
	}
	if p := s.Point(m.From); p == nil || p.base().epoch != m.Epoch {
		return nil
	}
	n, err := s.arrived(ctx, m)
	if err != nil {
		return err
	}
	return s.drop(ctx, m, n)
}
