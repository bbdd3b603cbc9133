package bus

import (
	"context"

	"github.com/waypost-bus/waypost"
	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
)

func (b *Bus) status(ctx context.Context, address string) (admin.Status, error) {
	status := admin.Status{
		Bus: b.plan.Bus.Name, Version: waypost.Version,
		Refused: b.door.Refused.Load(), Unanswered: b.door.Unanswered.Load(),
	}
	var destinations []*plan.Destination
	if address == "" {
		destinations = b.plan.Destinations()
	} else if d, err := b.plan.Resolve(address); err != nil {
		return status, err
	} else {
		destinations = append(destinations, d)
	}
	for _, d := range destinations {
		out := admin.Destination{Name: d.Name, Kind: "queue"}
		if m := b.flows.mediator(d.Name); m != nil {
			out.Mediation = d.Mediation.Name
			out.Counts = &admin.Counts{Passed: m.Passed.Load(), Dropped: m.Dropped.Load(), Failed: m.Failed.Load(), Retries: m.Retries.Load()}
		}
		for _, spec := range d.Points() {
			points, err := b.pointStatus(ctx, spec.Name)
			if err != nil {
				return status, err
			}
			out.Points = append(out.Points, points...)
		}
		status.Destinations = append(status.Destinations, out)
	}
	return status, nil
}

// pointStatus gives a row for each consumer of a point that has any.
func (b *Bus) pointStatus(ctx context.Context, name message.Point) (rows []admin.Point, err error) {
	point := b.store.Point(name)
	row := admin.Point{
		Kind: name.Kind().String(), Stream: string(name), Depth: point.Depth(), State: admin.StateOK, Blocker: b.flows.Blocker(name),
	}
	held := row.Depth
	if m, ok := point.(*store.MediationPoint); ok {
		held += m.Journal().Depth()
	}
	if held >= point.Limit() {
		row.State = admin.StateFull
	} else if row.Blocker != "" {
		row.State = admin.StateWaiting
	}
	queue, ok := point.(*store.Queue)
	if !ok {
		return []admin.Point{row}, nil
	}
	for _, ledger := range queue.Ledgers() {
		row.Consumer, row.Depth = ledger.Name, ledger.Depth()
		if row.Locked, err = ledger.Locked(ctx); err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
