package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

const (
	expirySlot = 100 * time.Millisecond
	// Deleting a message costs an fsync, so a patrol deletes only so many.
	deletesAtOnce = 1000
)

// expiries is when a point's messages expire. JetStream's own time to live would
// remove a message before a checkpoint covers it.
type expiries struct {
	mu        sync.Mutex
	slots     []expiry // by time
	unindexed bool     // messages from before the start may expire too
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
	if due := q.expiries.due(); due != nil {
		q.writing.Lock()
		q.touch()
		for _, l := range q.Ledgers() {
			gone := l.closeAll(due)
			l.Expired.Add(gone.GetCardinality())
			q.doomed.add(gone)
		}
		q.writing.Unlock()
		q.changed.Notify()
	}
	return q.removeDoomed(ctx, deletesAtOnce)
}
