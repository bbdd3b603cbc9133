package store

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// unlocked is messages that the bus itself has nak'd. JetStream does not say
// which it has delivered again, so they count only until its next delivery.
type unlocked struct {
	seqs *roaring64.Bitmap
	asOf uint64 // the number of the last delivery
}

func (l *Ledger) setUnlocked(u unlocked) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unlocked = u
}

// locks says which open messages a consumer may hold.
type locks struct {
	delivered uint64 // the last sequence
	unlocked
}

func (l *Ledger) locks(ctx context.Context) (locks, error) {
	info, err := l.info(ctx)
	if err != nil {
		return locks{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := locks{delivered: info.Delivered.Stream, unlocked: l.unlocked}
	if now.seqs == nil || now.asOf != info.Delivered.Consumer {
		now.unlocked = unlocked{seqs: roaring64.New(), asOf: info.Delivered.Consumer}
	}
	return now, nil
}

func (l locks) holds(seq uint64) bool { return seq <= l.delivered && !l.seqs.Contains(seq) }

// Locked counts the messages that are delivered and not yet acked.
func (l *Ledger) Locked(ctx context.Context) (int, error) {
	if l.Depth() == 0 {
		return 0, nil
	}
	locks, err := l.locks(ctx)
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return int(l.open.Rank(locks.delivered) - l.open.AndCardinality(locks.seqs)), nil
}

// Unlock has messages that consumers hold delivered again at once, and counts them.
func (q *Queue) Unlock(ctx context.Context, subscription string, messages []Held) (int, error) {
	freed := roaring64.New()
	for _, l := range q.chosen(subscription) {
		if l.Depth() == 0 {
			continue
		}
		locks, err := l.locks(ctx)
		if err != nil {
			return 0, err
		}
		open, free := l.view().open, unlocked{seqs: locks.seqs.Clone(), asOf: locks.asOf}
		for _, e := range messages {
			if seq := e.Pos.Seq; open.Contains(seq) && locks.holds(seq) {
				// JetStream takes a nak with the number of any delivery that is not yet acked, the next included.
				subject := l.ackSubject(delivery{deliveries: 1, seq: seq, number: locks.asOf + 1})
				l.naked(seq, subject)
				q.store.acks.tell(subject, nak)
				free.seqs.Add(seq)
				freed.Add(seq)
			}
		}
		if err := q.store.acks.applied(ctx, l); err != nil {
			return 0, err
		}
		l.setUnlocked(free)
	}
	return int(freed.GetCardinality()), nil
}
