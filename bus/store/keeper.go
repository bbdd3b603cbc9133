package store

import (
	"context"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
)

const (
	// checkpointEvery bounds the acks that a crash forgets, and the scan after it.
	checkpointEvery = 200 * time.Millisecond
	// A purge stalls its stream for a moment, so a point is trimmed only this
	// often, or after this many bytes.
	trimEvery = 3 * time.Second
	trimBytes = 128 << 20
)

// keeper checkpoints and trims the points that have changed. Idle ones cost nothing.
type keeper struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
	woken  flow.Signal

	mu     sync.Mutex
	points []*point
}

func (k *keeper) watch(p *point) {
	if p.watched.Load() || p.watched.Swap(true) {
		return
	}
	k.mu.Lock()
	k.points = append(k.points, p)
	k.mu.Unlock()
	k.woken.Notify()
}

func (k *keeper) start(s *Store) {
	var ctx context.Context
	ctx, k.cancel = context.WithCancel(context.Background())
	k.done.Go(func() { flow.Persist(ctx, s.log, &flow.Trouble{}, k.run) })
	k.done.Go(func() { flow.Persist(ctx, s.log, &flow.Trouble{}, s.patrol) })
	if s.cluster != nil {
		k.done.Go(func() { s.relay.run(ctx) })
	}
}

func (k *keeper) run(ctx context.Context) error {
	for {
		var points []*point
		err := k.woken.Until(ctx, func() bool {
			k.mu.Lock()
			defer k.mu.Unlock()
			points, k.points = append(points, k.points...), nil
			return len(points) > 0
		})
		if err != nil || flow.Sleep(ctx, checkpointEvery) != nil {
			return ctx.Err()
		}
		for _, p := range points {
			p.watched.Store(false)
			again, failure := p.upkeep(ctx)
			if failure != nil && p.isRemoved() {
				continue
			}
			if again || failure != nil {
				k.watch(p)
			}
			if failure != nil {
				err = failure
			}
		}
		if err != nil {
			return err
		}
	}
}

func (k *keeper) stop() {
	k.cancel()
	k.done.Wait()
}

// upkeep reports whether the point needs another visit even if it stays as it is.
func (p *point) upkeep(ctx context.Context) (again bool, err error) {
	if p.shared() { // it needs a checkpoint only after a compaction
		return false, nil
	} else if err := p.checkpoint(ctx, false); err != nil || p.isRemoved() {
		return false, err
	}
	if !p.store.Serves(p.name) { // so that it does nothing to consumers that it has yet to restore
		return true, nil
	}
	if q, ok := p.self.(*Queue); ok {
		for _, l := range q.Ledgers() {
			if err := l.throttle(ctx); err != nil {
				return false, err
			}
		}
	}
	p.saving.Lock()
	defer p.saving.Unlock()
	if p.trimmed == p.saved {
		return false, nil
	}
	early := time.Since(p.trimmedAt) < trimEvery || p.Tailed()
	if early && p.untrimmed.Load() < trimBytes || p.store.Frozen() {
		return true, nil
	}
	if err := p.self.trim(ctx, p.saved); err != nil {
		return false, err
	}
	p.trimmed, p.trimmedAt = p.saved, time.Now()
	p.untrimmed.Store(0)
	return false, nil
}
