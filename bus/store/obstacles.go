package store

import (
	"fmt"
	"slices"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// Obstacle is messages that Reconcile would discard.
type Obstacle struct {
	Count int
	Point message.Point // that holds them
	Where string
	// Stays is set if they would not be discarded after all, but might be overtaken or miss a subscription.
	Stays bool
	// AtRest is set if only a consumer can take them away.
	AtRest bool
}

// Obstacles lists the messages at or bound for points and subscriptions that
// wanted lacks, and those that would slip past a mediation.
func (s *Store) Obstacles(wanted []plan.Point) (found []Obstacle) {
	note := func(o Obstacle) {
		if _, o.AtRest = s.Point(o.Point).(*Queue); o.Count > 0 {
			found = append(found, o)
		}
	}
	add := func(count int, at message.Point, where string) { note(Obstacle{Count: count, Point: at, Where: where}) }
	unwanted := s.unwanted(wanted)
	for _, name := range unwanted {
		add(s.Point(name).Depth(), name, "at "+name.Describe())
	}
	for _, lane := range s.lanesTo(unwanted...) {
		if _, counted := slices.BinarySearch(unwanted, lane.journal.name); !counted {
			add(lane.Depth(), lane.journal.name, lane.describe())
		}
	}
	for _, spec := range wanted {
		if p := s.Point(spec.Name); len(spec.Feeds) > 0 && !spec.Memory && (p == nil || p.base().prepared.Load()) {
			for _, lane := range s.lanesTo(spec.Feeds...) {
				where := fmt.Sprintf("%s, and could be overtaken by way of %q", lane.describe(), spec.Name.Destination())
				note(Obstacle{Count: lane.Depth(), Point: lane.journal.name, Where: where, Stays: true})
			}
		}
		q, ok := s.Point(spec.Name).(*Queue)
		if !ok {
			continue
		}
		_, gone := q.sortLedgers(spec)
		for _, l := range gone {
			which := fmt.Sprintf("subscription %q of %q", message.PlainName(l.Name), spec.Name.Destination())
			add(l.Depth(), spec.Name, "for "+which)
			note(Obstacle{Count: s.onTheirWay(spec.Name), Point: message.Journal.Of(spec.Name.Site()), Where: "upstream, perhaps for " + which, Stays: true})
		}
	}
	for _, lane := range s.lanesPastMediations(wanted) {
		add(lane.Depth(), lane.journal.name, lane.describe()+", without a mediation")
	}
	return found
}

func (l *Lane) describe() string {
	return fmt.Sprintf("in %s for %s", l.journal.name.Describe(), l.To.Describe())
}

// lanesTo returns the journal lanes that lead to any of these points.
func (s *Store) lanesTo(points ...message.Point) (lanes []*Lane) {
	names := map[message.Point]bool{}
	for _, name := range points {
		names[name] = true
	}
	for _, p := range s.all() {
		if j, ok := p.(*Journal); ok {
			lanes = append(lanes, slices.DeleteFunc(j.Lanes(), func(lane *Lane) bool { return !names[lane.To] })...)
		}
	}
	return lanes
}

// onTheirWay counts the messages that a point's own destination has taken, or that a journal holds for it.
func (s *Store) onTheirWay(name message.Point) (n int) {
	if m := s.Point(message.MediationPoint.Of(name.Site())); m != nil {
		n = m.Depth()
	}
	for _, lane := range s.lanesTo(name) {
		n += lane.Depth()
	}
	return n
}

// lanesPastMediations returns the lanes from elsewhere straight to the consumers of a mediated destination.
func (s *Store) lanesPastMediations(wanted []plan.Point) []*Lane {
	var ends []message.Point
	for _, spec := range wanted {
		if name := spec.Name.Site(); spec.Name.Kind() == message.MediationPoint {
			ends = append(ends, message.QueuePoint.Of(name), message.PublicationPoint.Of(name))
		}
	}
	return slices.DeleteFunc(s.lanesTo(ends...), func(lane *Lane) bool { return lane.journal.name.Destination() == lane.To.Destination() })
}
