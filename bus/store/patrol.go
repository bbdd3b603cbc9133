package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/wire"
)

const patrolEvery = 250 * time.Millisecond

// patrol does what falls due with time alone, at points that clients read.
func (s *Store) patrol(ctx context.Context) error {
	for flow.Sleep(ctx, patrolEvery) == nil {
		var errs []error
		for _, q := range s.queues() {
			if !s.Serves(q.name) || s.cluster.Leased() != nil {
				continue
			}
			err := q.expire(ctx)
			for _, l := range q.Ledgers() {
				err = cmp.Or(err, l.sweep(ctx))
			}
			if err != nil && !q.isRemoved() {
				errs = append(errs, err)
			}
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}

// sweep finds messages whose last delivery has timed out. JetStream's timer
// counts one delivery too few after a redelivery, so it finds them only while a
// client pulls. With none, the bus pulls: for one byte, which no message fits.
func (l *Ledger) sweep(ctx context.Context) error {
	spec, now := l.consumer(), time.Now()
	if spec.MaxDeliveries == 0 && l.queue.store.cluster == nil || now.Before(l.sweepAt) || l.Depth() == 0 {
		return nil
	}
	l.sweepAt = now.Add(spec.AckWait)
	info, err := l.info(ctx)
	if err == nil && l.queue.store.cluster != nil && l.passedOver(info) {
		return l.restore(ctx, info, false)
	}
	if err != nil || spec.MaxDeliveries == 0 || info.NumRedelivered == 0 || info.NumWaiting > 0 || info.Paused {
		return err
	}
	l.sweepAt = now.Add(min(spec.AckWait, time.Second))
	return l.pull(ctx, []byte(`{"batch":1,"max_bytes":1,"no_wait":true}`), func(*wire.Msg) bool { return true })
}

// passedOver reports whether JetStream has let go of the same open message at two sweeps
// in a row. Between members, its word that a message has had its last delivery can be lost.
func (l *Ledger) passedOver(info *jetstream.ConsumerInfo) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.passed
	if l.passed = 0; l.count > 0 && l.open.Minimum() <= info.AckFloor.Stream && l.claimed == nil {
		l.passed = l.open.Minimum()
	}
	return l.passed != 0 && l.passed == before
}
