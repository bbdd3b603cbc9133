package store

import (
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/waypost-bus/waypost/bus/message"
)

// Why Take may leave a message.
const (
	leftLocked = "a consumer holds them: unlock them first, which uses up a delivery, or add --locked"
	leftFailed = "they are on their way to the exception destination"
	leftBehind = "they are behind one that stays, and must not overtake it"
	leftShared = "another subscription needs the same stored copy, and earlier messages stay: take those too, or discard without --subscription"
)

// claimedLedger is a consumer that is paused for a Take.
type claimedLedger struct {
	ledgerView
	locks
	taken uint64
}

// claim pauses the consumers, so that what they hold is known and cannot grow.
func (q *Queue) claim(ctx context.Context, t *taking) error {
	wanted := roaring64.New()
	for _, e := range t.Entries {
		wanted.Add(e.Pos.Seq)
	}
	elsewhere, failed, chosen := roaring64.New(), roaring64.New(), q.chosen(t.Subscription)
	for _, l := range q.Ledgers() {
		v := l.view()
		if elsewhere.Or(v.failed); len(chosen) == 1 && chosen[0] != l {
			elsewhere.Or(v.open)
			continue
		}
		if failed.Or(v.failed); !v.open.Intersects(wanted) {
			continue
		}
		l.mu.Lock()
		l.claimed = wanted
		l.mu.Unlock()
		t.ledgers = append(t.ledgers, claimedLedger{ledgerView: v})
		c := &t.ledgers[len(t.ledgers)-1]
		err := l.throttle(ctx)
		if err == nil {
			c.locks, err = l.locks(ctx)
		}
		if err != nil {
			return err
		}
		c.ledgerView = l.view()
	}
	t.keep(func(e message.Entry) bool { return t.admit(e.Pos.Seq, elsewhere, failed) })
	return nil
}

// admit decides on one message, after all earlier ones.
func (t *taking) admit(seq uint64, elsewhere, failed *roaring64.Bitmap) bool {
	var holders []*claimedLedger
	for i := range t.ledgers {
		if t.ledgers[i].open.Contains(seq) {
			holders = append(holders, &t.ledgers[i])
		}
	}
	// A consumer can be told to pass over its first messages. Any other must be deleted.
	behind := func(l *claimedLedger) bool { return seq > l.delivered && l.open.Rank(seq) > l.taken+1 }
	switch {
	case len(holders) == 0 && failed.Contains(seq):
		t.Left[leftFailed]++
	case len(holders) == 0:
	case t.Stopped:
		t.Left[leftBehind]++
	case !t.Locked && slices.ContainsFunc(holders, func(l *claimedLedger) bool { return l.holds(seq) }):
		t.Left[leftLocked]++
		t.Stopped = holders[0].consumer().Ordered
	case elsewhere.Contains(seq) && slices.ContainsFunc(holders, behind):
		t.Left[leftShared]++
	default:
		for _, l := range holders {
			l.taken++
		}
		return true
	}
	return false
}

func (q *Queue) drop(subscription string, taken *roaring64.Bitmap) {
	behind, needed := roaring64.New(), roaring64.New()
	for _, l := range q.chosen(subscription) {
		gone := l.closeAll(taken)
		l.mu.Lock()
		gone.RemoveRange(0, l.firstOpen(q.last+1))
		l.mu.Unlock()
		behind.Or(gone)
	}
	for _, l := range q.Ledgers() {
		needed.Or(roaring64.And(l.view().open, behind))
	}
	q.doomed.add(roaring64.AndNot(behind, needed))
}

// unclaim makes JetStream forget what was dropped, and only then resumes the consumers.
func (q *Queue) unclaim(ctx context.Context, t *taking) error {
	for _, c := range t.ledgers {
		if err := c.catchUp(ctx); err != nil {
			return err
		}
	}
	if err := q.removeDoomed(ctx, math.MaxInt); err != nil {
		return err
	}
	for _, c := range t.ledgers {
		c.mu.Lock()
		late := c.late
		c.claimed, c.late = nil, nil
		c.mu.Unlock()
		for _, f := range late {
			c.fail(f)
		}
		if err := c.throttle(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c claimedLedger) catchUp(ctx context.Context) error {
	q, first := c.queue, c.first()
	c.mu.Lock()
	var gone *roaring64.Bitmap
	if c.claimed != nil {
		gone = roaring64.AndNot(roaring64.And(c.open, c.claimed), c.Ledger.open)
	}
	c.mu.Unlock()
	switch {
	case gone == nil || c.taken == 0: // resumed by an earlier try, or nothing was taken
		return nil
	case first > c.delivered:
		return c.reset(ctx, first)
	}
	for next := gone.Iterator(); next.HasNext() && next.PeekNext() <= c.delivered; {
		q.store.acks.tell(c.ackSubject(delivery{deliveries: 1, seq: next.Next()}), ack)
	}
	return q.store.acks.applied(ctx, c.Ledger)
}
