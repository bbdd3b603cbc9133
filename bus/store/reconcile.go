package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// Reconcile opens the wanted points, creating those that are new, and removes
// all others. It refuses to remove one that messages wait at or for, unless
// discard is set. Clients and flows must not be running.
func (s *Store) Reconcile(ctx context.Context, wanted []plan.Point, discard bool) error {
	unwanted, err := s.storedPoints(ctx)
	if err != nil {
		return err
	}
	keep := make(map[message.Point]bool, len(wanted))
	for _, spec := range wanted {
		keep[spec.Name] = true
	}
	unwanted = slices.DeleteFunc(unwanted, func(spec plan.Point) bool { return keep[spec.Name] })

	// The old points first: a refusal must leave the store as it was.
	if err := s.openAll(ctx, slices.Concat(unwanted, wanted), true); err != nil {
		return err
	}
	if err := s.settle(ctx); err != nil {
		return err
	}
	if !discard {
		if err := s.checkEmpty(unwanted); err != nil {
			return err
		}
	}
	if err := s.remove(ctx, unwanted); err != nil {
		return err
	}
	if err := s.openAll(ctx, wanted, false); err != nil {
		return err
	}
	return each(ctx, wanted, func(ctx context.Context, spec plan.Point) error {
		return s.Point(spec.Name).configure(ctx, spec)
	})
}

func (s *Store) storedPoints(ctx context.Context) ([]plan.Point, error) {
	var points []plan.Point
	names := s.js.StreamNames(ctx)
	for name := range names.Name() {
		if p := message.Point(name); p.Valid() {
			points = append(points, plan.Point{Name: p})
		}
	}
	s.checkpoints.existing = map[message.Point]bool{}
	for _, p := range points {
		s.checkpoints.existing[p.Name] = true
	}
	for name := range s.checkpoints.loaded {
		if !s.checkpoints.existing[name] {
			points = append(points, plan.Point{Name: name}) // to be reported as missing
			s.checkpoints.existing[name] = true
		}
	}
	return points, names.Err()
}

func each[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	const atOnce = 8 // so that their fsyncs overlap
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error { return f(ctx, item) })
	}
	return group.Wait()
}

func (s *Store) openAll(ctx context.Context, specs []plan.Point, onlyExisting bool) error {
	return each(ctx, specs, func(ctx context.Context, spec plan.Point) error {
		if s.Point(spec.Name) != nil || onlyExisting && !s.checkpoints.existing[spec.Name] {
			return nil
		}
		return s.openPoint(ctx, spec)
	})
}

func (s *Store) openPoint(ctx context.Context, spec plan.Point) error {
	var p Point
	switch spec.Name.Kind() {
	case message.MediationPoint:
		p = &MediationPoint{}
	case message.Journal:
		p = &Journal{}
	default:
		p = &Queue{}
	}
	if err := p.base().open(ctx, s, p, spec); err != nil {
		return fmt.Errorf("%s: %w", spec.Name.Describe(), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.points[spec.Name] = p
	return nil
}

// lanesTo returns the journal lanes that lead to any of these points.
func (s *Store) lanesTo(points []plan.Point) (lanes []*Lane) {
	for _, p := range s.all() {
		if j, ok := p.(*Journal); ok {
			for _, lane := range j.Lanes() {
				if slices.ContainsFunc(points, func(spec plan.Point) bool { return spec.Name == lane.To }) {
					lanes = append(lanes, lane)
				}
			}
		}
	}
	return lanes
}

func (s *Store) checkEmpty(points []plan.Point) error {
	var errs []error
	refuse := func(n int, where string) {
		if n > 0 {
			errs = append(errs, fmt.Errorf("%d messages wait %s, which the definition no longer has: put it back until they are gone, or delete them with --discard", n, where))
		}
	}
	for _, spec := range points {
		refuse(s.Point(spec.Name).Depth(), "at "+spec.Name.Describe())
	}
	for _, lane := range s.lanesTo(points) {
		refuse(lane.Depth(), fmt.Sprintf("in %s for %s", lane.journal.name.Describe(), lane.To.Describe()))
	}
	return errors.Join(errs...)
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
