package store

import (
	"context"
	"slices"

	"github.com/waypost-bus/waypost/bus/message"
)

// Lane is the entries of a journal that are bound for one point.
type Lane struct {
	To      message.Point
	journal *Journal
	name    string

	// Guarded by journal.mu.
	done    message.Position
	waiting []message.Position
}

// ID implements flow.Source.
func (l *Lane) ID() message.SourceID { return message.SourceID{Name: l.name, Epoch: l.journal.epoch} }

// Depth is how many entries wait in the lane.
func (l *Lane) Depth() int {
	l.journal.mu.Lock()
	defer l.journal.mu.Unlock()
	return len(l.waiting)
}

// after needs journal.mu held.
func (l *Lane) after(pos message.Position) []message.Position {
	n, _ := slices.BinarySearchFunc(l.waiting, pos, func(p, pos message.Position) int {
		if p.After(pos) {
			return 1
		}
		return -1
	})
	return l.waiting[n:]
}

// Read implements flow.Source.
func (l *Lane) Read(ctx context.Context, after message.Position, maxBytes int) ([]message.Entry, error) {
	j := l.journal
	var waiting []message.Position
	err := j.changed.Until(ctx, func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		waiting = l.after(after)
		return len(waiting) > 0
	})
	if err != nil {
		return nil, err
	}
	records, err := j.records(ctx, waiting[0].Seq, maxBytes)
	if err != nil {
		return nil, err
	}
	entries := make([]message.Entry, 0, min(len(waiting), GroupCount))
	for _, r := range records {
		for ; len(waiting) > 0 && waiting[0].Seq == r.seq; waiting = waiting[1:] {
			entries = append(entries, r.Entries[waiting[0].Index-r.First])
		}
	}
	return entries, nil
}

// Release implements flow.Source.
func (l *Lane) Release(through message.Position) {
	j := l.journal
	j.mu.Lock()
	moved := through.After(l.done)
	if moved {
		rest := l.after(through)
		j.waiting -= len(l.waiting) - len(rest)
		l.done, l.waiting = through, rest
		j.releaseDelivered()
	}
	j.mu.Unlock()
	if moved {
		j.touch()
		j.changed.Notify()
	}
}

// discard drops what waits in the lane.
func (l *Lane) discard() {
	j := l.journal
	j.mu.Lock()
	all := j.end
	j.mu.Unlock()
	l.Release(all)
}
