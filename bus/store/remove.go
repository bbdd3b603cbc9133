package store

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// unwanted returns the points that must go, if only to come back in another form.
func (s *Store) unwanted(wanted []plan.Point) (names []message.Point) {
	forms := map[message.Point]form{message.KV: {}}
	for _, spec := range wanted {
		forms[spec.Name] = form{spec.Memory, spec.External}
	}
	for _, p := range s.all() {
		if f, ok := forms[p.base().name]; !ok || f != p.base().form {
			names = append(names, p.base().name)
		}
	}
	slices.Sort(names)
	return names
}

func (s *Store) remove(ctx context.Context, points []message.Point) error {
	if len(points) == 0 {
		return nil
	}
	for _, lane := range s.lanesTo(points...) {
		lane.discard()
	}
	// A point takes its cursors with it, so their sources must remember instead.
	if err := s.Checkpoint(ctx); err != nil {
		return err
	}
	return each(ctx, points, s.removePoint)
}

func (s *Store) removePoint(ctx context.Context, name message.Point) error {
	if s.Point(name) == nil {
		return nil
	}
	if packed, ok := s.Point(name).(interface{ forget() }); ok {
		packed.forget()
	}
	p := s.Point(name).base()
	p.writing.Lock()
	p.removed = true
	p.writing.Unlock()
	s.acks.forget(name)

	p.saving.Lock()
	defer p.saving.Unlock()
	// Marked first, so that a crash here does not look like a lost stream.
	if err := s.checkpoints.save(ctx, name, &checkpoint{Removed: true}); err != nil {
		return err
	}
	if err := s.finishRemoval(ctx, s.checkpoints, name); err != nil {
		return err
	}
	// Last, so that a failed removal is tried again.
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.points, name)
	delete(s.checkpoints.loaded, name)
	for source := range p.cursors {
		s.holders[source] = slices.DeleteFunc(s.holders[source], func(h *point) bool { return h == p })
	}
	return nil
}

func (s *Store) finishRemoval(ctx context.Context, c *checkpoints, name message.Point) error {
	if err := s.js.DeleteStream(ctx, string(name)); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return c.api.Purge(ctx, jetstream.WithPurgeSubject(checkpointPrefix+string(name)))
}
