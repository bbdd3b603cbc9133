package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// lanesTo returns the journal lanes that lead to any of these points.
func (s *Store) lanesTo(points []plan.Point) (lanes []*Lane) {
	names := map[message.Point]bool{}
	for _, spec := range points {
		names[spec.Name] = true
	}
	for _, p := range s.all() {
		if j, ok := p.(*Journal); ok {
			lanes = append(lanes, slices.DeleteFunc(j.Lanes(), func(lane *Lane) bool { return !names[lane.To] })...)
		}
	}
	return lanes
}

func refuseRemoval(depth int, where string) error {
	if depth == 0 {
		return nil
	}
	return fmt.Errorf("%s %s, which the definition removes or changes: put it back until that is empty, or give them up with --discard",
		english.Plural(depth, "message waits", "messages wait"), where)
}

func (l *Lane) describe() string {
	return fmt.Sprintf("in %s for %s", l.journal.name.Describe(), l.To.Describe())
}

func (s *Store) checkEmpty(points []plan.Point) error {
	var errs []error
	for _, spec := range points {
		errs = append(errs, refuseRemoval(s.Point(spec.Name).Depth(), "at "+spec.Name.Describe()))
	}
	for _, lane := range s.lanesTo(points) {
		errs = append(errs, refuseRemoval(lane.Depth(), lane.describe()))
	}
	return errors.Join(errs...)
}

// checkChanges refuses to drop a subscription's messages, and to let messages
// that are on their way slip past a new mediation.
func (s *Store) checkChanges(wanted []plan.Point) error {
	var errs []error
	for _, spec := range wanted {
		if q, ok := s.Point(spec.Name).(*Queue); ok {
			_, gone := q.sortLedgers(spec)
			for _, l := range gone {
				which := fmt.Sprintf("subscription %q of %q", message.PlainName(l.Name), spec.Name.Destination())
				errs = append(errs, refuseRemoval(l.Depth(), "for "+which), refuseRemoval(s.onTheirWay(spec), "upstream, perhaps for "+which))
			}
		}
	}
	for _, lane := range s.lanesPastNewMediations(wanted) {
		errs = append(errs, refuseRemoval(lane.Depth(), lane.describe()+", without a mediation"))
	}
	return errors.Join(errs...)
}

// onTheirWay counts the messages that a point's own destination has taken, or that a journal holds for it.
func (s *Store) onTheirWay(spec plan.Point) (n int) {
	if m := s.Point(message.MediationPoint.Of(spec.Name.Destination())); m != nil {
		n = m.Depth()
	}
	for _, lane := range s.lanesTo([]plan.Point{spec}) {
		n += lane.Depth()
	}
	return n
}

func (s *Store) lanesPastNewMediations(wanted []plan.Point) []*Lane {
	var ends []plan.Point
	for _, spec := range wanted {
		// A memory point is new at every start, so nothing can be said of it.
		if name := spec.Name.Destination(); spec.Name.Kind() == message.MediationPoint && !spec.Memory && s.Point(spec.Name) == nil {
			ends = append(ends, plan.Point{Name: message.QueuePoint.Of(name)}, plan.Point{Name: message.PublicationPoint.Of(name)})
		}
	}
	return s.lanesTo(ends)
}

func (s *Store) remove(ctx context.Context, points []plan.Point) error {
	if len(points) == 0 {
		return nil
	}
	for _, lane := range s.lanesTo(points) {
		lane.discard()
	}
	// A point takes its cursors with it, so their sources must remember instead.
	for _, p := range s.all() {
		if err := p.base().checkpoint(ctx, false); err != nil {
			return err
		}
	}
	return each(ctx, points, func(ctx context.Context, spec plan.Point) error { return s.removePoint(ctx, spec.Name) })
}

func (s *Store) removePoint(ctx context.Context, name message.Point) error {
	p := s.Point(name).base()
	p.writing.Lock()
	p.removed = true
	p.writing.Unlock()
	s.mu.Lock()
	delete(s.points, name)
	delete(s.checkpoints.loaded, name)
	for source := range p.cursors {
		s.holders[source] = slices.DeleteFunc(s.holders[source], func(h *point) bool { return h == p })
	}
	s.mu.Unlock()
	s.acks.forget(name)

	p.saving.Lock()
	defer p.saving.Unlock()
	// Marked first, so that a crash here does not look like a lost stream.
	if err := s.checkpoints.save(ctx, name, &checkpoint{Removed: true}); err != nil {
		return err
	}
	return s.finishRemoval(ctx, s.checkpoints, name)
}

func (s *Store) finishRemoval(ctx context.Context, c *checkpoints, name message.Point) error {
	if err := s.js.DeleteStream(ctx, string(name)); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return c.api.Purge(ctx, jetstream.WithPurgeSubject(checkpointPrefix+string(name)))
}
