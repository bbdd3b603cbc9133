package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// Reconcile opens the wanted points, creating those that are new, and removes
// all others. It refuses to remove one that messages wait at or for, unless
// discard is set. Clients and flows must not be running.
func (s *Store) Reconcile(ctx context.Context, wanted []plan.Point, discard bool) error {
	stored, err := s.storedPoints(ctx)
	if err != nil {
		return err
	}
	keep := make(map[message.Point]bool, len(wanted))
	for _, spec := range wanted {
		keep[spec.Name] = !spec.Memory // what is found at a start is on disk
	}
	unwanted := slices.DeleteFunc(slices.Clone(stored), func(spec plan.Point) bool { return keep[spec.Name] })

	// The old points first: a refusal must leave the store as it was.
	if err := s.openAll(ctx, stored); err != nil {
		return err
	}
	if err := s.settle(ctx); err != nil {
		return err
	}
	if !discard {
		if err := errors.Join(s.checkEmpty(unwanted), s.checkChanges(wanted)); err != nil {
			return err
		}
	}
	for _, lane := range s.lanesPastNewMediations(wanted) {
		lane.discard()
	}
	if err := s.remove(ctx, unwanted); err != nil {
		return err
	}
	if err := s.openAll(ctx, wanted); err != nil {
		return err
	}
	return each(ctx, wanted, func(ctx context.Context, spec plan.Point) error {
		return s.Point(spec.Name).configure(ctx, spec)
	})
}

// storedPoints includes those that have only a checkpoint, which opening reports as missing.
func (s *Store) storedPoints(ctx context.Context) (points []plan.Point, err error) {
	found := map[message.Point]bool{}
	for name := range s.checkpoints.loaded {
		found[name] = true
	}
	names := s.js.StreamNames(ctx)
	for name := range names.Name() {
		if p := message.Point(name); p.Valid() {
			found[p] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		points = append(points, plan.Point{Name: name})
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

func (s *Store) openAll(ctx context.Context, specs []plan.Point) error {
	return each(ctx, specs, func(ctx context.Context, spec plan.Point) error {
		if s.Point(spec.Name) != nil {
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
