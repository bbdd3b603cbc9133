package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/flow"
)

// refresh finds out what a failed write stored. writing is held.
func (p *point) refresh(ctx context.Context) error {
	if p.removed {
		return p.goneError()
	}
	if !p.stale {
		return nil
	}
	last, err := p.settled(ctx)
	if p.heard(err); err == nil && p.shared() {
		err = p.store.KV.follow(ctx)
	} else if err == nil {
		err = p.scanThrough(ctx, last)
	}
	if err != nil {
		p.store.keeper.watch(p)
		return err
	}
	for _, id := range p.doubtful {
		p.ids.unclaim(id)
	}
	if p.stale, p.doubtful = false, nil; p.store.cluster != nil { // where a change of leader is no fault
		p.failure.Clear()
	}
	p.touch()
	return nil
}

func (p *point) goneError() error {
	if p.store.cluster != nil {
		return away(p.name)
	}
	return ErrRemoved
}

// settled returns the stream's last sequence, once every write that was on its way has landed or failed.
func (p *point) settled(ctx context.Context) (last uint64, err error) {
	// This write must be refused, and is answered after the others. A cluster's
	// leader names the last that it has proposed, which may yet have to be stored.
	const impossible = 1 << 62
	refusal := &jetstream.APIError{}
	for started := time.Now(); ; {
		err = p.put(ctx, p.self.subject(), appendNumber(nil, headerExpected, impossible), nil)
		if errors.As(err, &refusal) && (isConflict(err) || !p.replicated) {
			var proposed uint64
			_, _ = fmt.Sscanf(refusal.Description, "wrong last sequence: %d", &proposed)
			var state jetstream.StreamState
			if state, err = p.info(ctx); err != nil || state.LastSeq >= proposed {
				return state.LastSeq, err
			}
			err = errors.New("its replicas are behind")
		}
		if !p.replicated || time.Since(started) > time.Second || flow.Sleep(ctx, 10*time.Millisecond) != nil {
			return 0, fmt.Errorf("reload: %w", err)
		}
	}
}

func (p *point) scanThrough(ctx context.Context, last uint64) error {
	err := p.scan(ctx, p.last+1, last, func(m stored) error {
		err := p.self.replay(m)
		if err == nil {
			p.last = m.seq
		}
		return err
	})
	if err != nil {
		return err
	}
	if p.last < last { // JetStream answers a failed read as it does the end
		return damaged("%s cannot be read after message %d of %d", p.name, p.last, last)
	}
	defer p.changed.Notify()
	return p.self.rescanned(ctx)
}
