package flow

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/waypost-bus/waypost/bus/message"
)

const (
	readBytes = 3 << 20
	// Detour is asked once a target has stayed full for a moment, then ever less often.
	firstPatience, lastPatience = 10 * time.Millisecond, time.Second
)

// Mover takes every entry of a source to a target.
type Mover struct {
	Source Source
	Target Target
	// Detour, if set, may name another target for the entry that a full Target
	// holds up. Target's Cursor must count what is stored there too.
	Detour func(head message.Entry) (Target, message.Entry, bool)

	Trouble Trouble
	full    atomic.Bool
}

// Blocked reports whether the mover is waiting for room at its target.
func (m *Mover) Blocked() bool { return m.full.Load() }

// Run moves entries until ctx is done.
func (m *Mover) Run(ctx context.Context, log *slog.Logger) {
	Persist(ctx, log.With("from", m.Source.ID().Name), &m.Trouble, m.move)
}

func (m *Mover) move(ctx context.Context) error {
	cursor, err := m.Target.Cursor(ctx, m.Source.ID())
	if err != nil {
		return err
	}
	m.Source.Release(cursor)
	m.Trouble.Clear()
	var entries []message.Entry
	for ctx.Err() == nil {
		if entries = message.Skip(entries, cursor); len(entries) == 0 {
			if entries, err = m.Source.Read(ctx, cursor, readBytes); err != nil {
				return err
			}
		}
		if cursor, err = m.append(ctx, entries); err != nil {
			return err
		}
		m.Source.Release(cursor)
	}
	return ctx.Err()
}

// append stores at least one entry, waiting for room if it must.
func (m *Mover) append(ctx context.Context, entries []message.Entry) (message.Position, error) {
	defer m.full.Store(false)
	for patience := firstPatience; ; patience = min(2*patience, lastPatience) {
		changed := m.Target.Changed()
		// A write that was cut short would leave its point in doubt.
		cursor, err := m.Target.Append(context.WithoutCancel(ctx), m.Source.ID(), entries)
		if !errors.Is(err, ErrFull) {
			return cursor, err
		}
		m.full.Store(true)
		var impatient <-chan time.Time
		if m.Detour != nil {
			impatient = time.After(patience)
		}
		select {
		case <-ctx.Done():
			return cursor, ctx.Err()
		case <-changed:
		case <-impatient:
			if moved, err := m.detour(ctx, entries); moved.Index > 0 || err != nil {
				return moved, err
			}
		}
	}
}

// detour diverts entries for as long as Detour says to.
func (m *Mover) detour(ctx context.Context, entries []message.Entry) (cursor message.Position, err error) {
	for _, head := range entries {
		target, entry, ok := m.Detour(head)
		if !ok {
			break
		}
		moved, err := target.Append(ctx, m.Source.ID(), []message.Entry{entry})
		if errors.Is(err, ErrFull) {
			break
		} else if err != nil {
			return cursor, err
		}
		cursor = moved
		m.Source.Release(cursor)
	}
	return cursor, nil
}
