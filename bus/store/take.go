package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
)

const moveKey = "move."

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
	From         message.Point   `json:"from"`
	Epoch        uint64          `json:"epoch"`
	Subscription string          `json:"subscription,omitempty"`
	Number       uint64          `json:"number"` // the epoch of its own source
	Targets      []message.Point `json:"targets"`
	Indexes      []uint64        `json:"indexes"` // at From, in the order of moving
}

func (m move) source() message.SourceID {
	return message.SourceID{Name: "operator." + string(m.From), Epoch: m.Number}
}

func (s *Store) saveMove(ctx context.Context, site string, m move) error {
	return s.Shelf.PutJSON(ctx, moveKey+message.StreamName(site), m)
}

// Take moves or discards messages, each exactly once. The flows out of a
// mediation point or journal must be stopped. Once it has begun, it gives up only
// when ctx ends, after which the point must be opened afresh.
func (s *Store) Take(ctx context.Context, take Take) (Taken, error) {
	s.moving.Lock()
	defer s.moving.Unlock()
	p, t := s.Point(take.From), &taking{Take: take, Taken: Taken{Left: map[string]int{}}}
	m := move{From: t.From, Epoch: p.base().epoch, Subscription: t.Subscription, Number: newEpoch()}
	var err error
	if _, isQueue := p.(*Queue); !isQueue {
		err = s.settleAnywhere(ctx, p)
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
		if err == nil && len(m.Targets) > 0 { // so that its next holder need not ask them
			err = s.saveMove(ctx, m.From.Site(), move{})
		}
		return err
	})
	return t.Taken, cmp.Or(err, ctx.Err())
}

func (s *Store) transfer(ctx context.Context, m *move, entries []message.Entry) error {
	var targets []message.Point
	for i, e := range entries {
		if entries[i].Pos = (message.Position{Index: uint64(i + 1)}); slices.Contains(targets, e.To) {
			continue
		} else if targets = append(targets, e.To); !s.Reachable(e.To) {
			return away(e.To)
		}
	}
	m.Targets = targets
	if err := s.saveMove(ctx, m.From.Site(), *m); err != nil {
		return err
	}
	for len(entries) > 0 {
		to, n := entries[0].To, 1
		for n < len(entries) && entries[n].To == to {
			n++
		}
		cursor, err := s.Target(to).Append(ctx, m.source(), entries[:n])
		if errors.Is(err, flow.ErrFull) {
			return s.Full(to)
		} else if err != nil {
			return err
		}
		entries = message.Skip(entries, cursor)
	}
	return nil
}

// arrived also makes the targets refuse any of the move that is still on its way.
func (s *Store) arrived(ctx context.Context, m move) (int, error) {
	cursor, err := s.furthest(ctx, m.source(), true, m.Targets...)
	return min(len(m.Indexes), int(cursor.Index)), err
}

// settleAnywhere is settle for a point whose targets may be with other members.
func (s *Store) settleAnywhere(ctx context.Context, p Point) error {
	if err := s.settle(ctx, p); err != nil || s.cluster == nil {
		return err
	}
	for _, source := range p.sources() {
		to := p.base().name.Target()
		if lane, ok := source.(*Lane); ok && lane.Depth() > 0 && lane.To != message.KV {
			to = lane.To
		} else if to == p.base().name {
			continue
		}
		// What a target took as it went down cannot be known until it is back.
		if cursor, err := s.furthest(ctx, source.ID(), false, to); err == nil {
			source.Release(cursor)
		} else if !s.Stranded(to) {
			return err
		}
	}
	return nil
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

// recoverMove finishes a site's last move.
func (s *Store) recoverMove(ctx context.Context, site string) error {
	var m move
	if err := s.Shelf.GetJSON(ctx, moveKey+message.StreamName(site), &m); err != nil {
		return err
	}
	if p := s.Point(m.From); p == nil || p.base().epoch != m.Epoch {
		return nil
	}
	n, err := s.arrived(ctx, m)
	if err == nil {
		err = s.drop(ctx, m, n)
	}
	if err != nil {
		return err
	}
	return s.saveMove(ctx, site, move{})
}
