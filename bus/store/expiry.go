package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	expirySlot = 100 * time.Millisecond
	// Deleting a message costs an fsync, so a patrol deletes only so many, and
	// more than a few at the head of a point are purged instead.
	deletesAtOnce = 1000
	fewDeletes    = 32
)

// expiries is when a point's messages expire. JetStream's own time to live would
// remove a message before a checkpoint covers it.
type expiries struct {
	mu        sync.Mutex
	slots     []expiry // by time
	unindexed bool     // messages from before the start may expire too

	removing sync.Mutex
	doomed   roaring64.Bitmap // expired, and still in the stream
}

type expiry struct {
	at   time.Time
	seqs *roaring64.Bitmap
}

func (e *expiries) add(seq uint64, at time.Time) {
	if at.IsZero() {
		return
	}
	at = at.Truncate(expirySlot).Add(expirySlot)
	e.mu.Lock()
	defer e.mu.Unlock()
	i, found := slices.BinarySearchFunc(e.slots, at, func(s expiry, at time.Time) int { return s.at.Compare(at) })
	if !found {
		e.slots = slices.Insert(e.slots, i, expiry{at, roaring64.New()})
	}
	e.slots[i].seqs.Add(seq)
}

func (e *expiries) any() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.slots) > 0 || e.unindexed
}

// prune forgets the messages before seq.
func (e *expiries) prune(seq uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.slots = slices.DeleteFunc(e.slots, func(s expiry) bool { return s.seqs.Maximum() < seq })
}

// due takes out the messages whose time has come, or returns nil.
func (e *expiries) due() (seqs *roaring64.Bitmap) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for ; len(e.slots) > 0 && time.Now().After(e.slots[0].at); e.slots = e.slots[1:] {
		if seqs == nil {
			seqs = roaring64.New()
		}
		seqs.Or(e.slots[0].seqs)
	}
	return seqs
}

// indexExpiries reads the messages from before the start, if any can expire, and
// removes those that did while the bus was down.
func (q *Queue) indexExpiries(ctx context.Context) error {
	q.saving.Lock()
	cp := q.saved
	q.saving.Unlock()
	if cp.Expiring {
		err := q.scan(ctx, cp.floor(), cp.Last, func(m stored) error {
			q.expiries.add(m.seq, m.Expiry())
			return nil
		})
		if err != nil {
			return err
		}
	}
	q.expiries.mu.Lock()
	q.expiries.unindexed = false
	q.expiries.mu.Unlock()
	return q.expire(ctx)
}

// expire takes expired messages off the ledgers, and then out of the stream.
func (q *Queue) expire(ctx context.Context) error {
	e := &q.expiries
	e.removing.Lock()
	defer e.removing.Unlock()
	if due := e.due(); due != nil {
		for _, l := range q.Ledgers() {
			e.doomed.Or(l.expire(due))
		}
		q.touch()
		q.changed.Notify()
	}
	if e.doomed.IsEmpty() {
		return nil
	}
	if err := q.checkpoint(ctx, false); err != nil {
		return err
	}
	return q.removeDoomed(ctx)
}

func (q *Queue) removeDoomed(ctx context.Context) error {
	q.saving.Lock()
	defer q.saving.Unlock()
	doomed, cp := &q.expiries.doomed, q.saved
	if floor := cp.floor(); doomed.Rank(floor-1) > fewDeletes {
		if err := q.purgeAndNak(ctx, floor, cp); err != nil {
			return err
		}
	}
	doomed.RemoveRange(0, q.first)
	for _, state := range cp.Ledgers {
		for _, f := range state.Failures { // for another subscription, so it must stay
			doomed.Remove(f.Seq)
		}
	}
	for n := 0; n < deletesAtOnce && !doomed.IsEmpty() && doomed.Minimum() <= cp.Last; n++ {
		seq := doomed.Minimum()
		if err := q.api.DeleteMsg(ctx, seq); err != nil && !errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
			return err
		}
		doomed.Remove(seq)
		for _, l := range q.Ledgers() {
			l.deleted(seq)
		}
	}
	return nil
}

// expire closes the open messages among seqs, and returns them.
func (l *Ledger) expire(seqs *roaring64.Bitmap) *roaring64.Bitmap {
	l.mu.Lock()
	defer l.mu.Unlock()
	gone := roaring64.And(l.open, seqs)
	l.open.AndNot(gone)
	l.settled.Or(gone)
	l.count -= int(gone.GetCardinality())
	l.Expired.Add(gone.GetCardinality())
	maps.DeleteFunc(l.naks, func(seq uint64, _ string) bool { return gone.Contains(seq) })
	return gone
}

// deleted keeps restore from expecting a message that is no longer there.
func (l *Ledger) deleted(seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settled.Remove(seq)
}
