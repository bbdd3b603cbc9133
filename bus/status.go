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
	addresses := []string{address}
	if address == "" {
		addresses = nil
		for _, d := range b.plan.Destinations() {
			if d.Name != message.Temporary {
				addresses = append(addresses, d.Name)
			}
		}
		addresses = append(addresses, b.plan.Aliases()...)
	}
	for _, address := range addresses {
		target, err := b.plan.Resolve(address)
		if err != nil {
			return status, err
		}
		d, err := b.destinationStatus(ctx, target)
		if err != nil {
			return status, err
		}
		status.Destinations = append(status.Destinations, d)
	}
	return status, nil
}

func (b *Bus) destinationStatus(ctx context.Context, t plan.Target) (admin.Destination, error) {
	d := t.Destination
	out := admin.Destination{Name: d.Name, Kind: string(d.Kind), SendAllowed: t.SendAllowed, ReceiveAllowed: t.ReceiveAllowed, Points: []admin.Point{}}
	out.Ordered = d.Ordered
	if a, _ := message.ParseAddress(t.Address); a.Name != d.Name || a.Bus != "" && a.Bus != b.plan.Bus.Name {
		out.Name, out.Kind, out.Target = t.Address, "alias", message.Address{Name: d.Name, Topic: t.Topic}.String()
	} else if m := b.flows.mediator(d.Name); m != nil {
		out.Mediation = d.Mediation.Name
		out.Counts = &admin.Counts{
			Passed: m.Passed.Load(), Skipped: m.Skipped.Load(),
			Dropped: m.Dropped.Load(), Failed: m.Failed.Load(), Retries: m.Retries.Load(),
		}
	}
	for _, spec := range d.Points() {
		points, err := b.pointStatus(ctx, spec.Name)
		if err != nil {
			return out, err
		}
		out.Points = append(out.Points, points...)
	}
	return out, nil
}

// pointStatus gives a row for each consumer of a point that has any.
func (b *Bus) pointStatus(ctx context.Context, name message.Point) (rows []admin.Point, err error) {
	point := b.store.Point(name)
	row := admin.Point{Kind: name.Kind().String(), Stream: string(name), Depth: point.Depth()}
	stated := func(held int) admin.Point {
		if row.State = admin.StateOK; held >= point.Limit() {
			row.State = admin.StateFull
		} else if row.Blocker != "" {
			row.State = admin.StateWaiting
		}
		return row
	}
	switch p := point.(type) {
	case *store.MediationPoint:
		row.Blocker, row.Expired = b.flows.Blocker(name), b.flows.mediator(name.Destination()).Expired.Load()
		return append(rows, stated(row.Depth+p.Journal().Depth())), nil
	case *store.Journal:
		row.Blocker = b.flows.Blocker(name)
	case *store.Queue:
		row.Expired = p.Expired.Load()
		for _, e := range b.flows.exitsOf(name) {
			row.Consumer, row.Depth, row.Blocker = e.ledger.Name, e.ledger.Depth(), e.blocker()
			row.Expired = p.Expired.Load() + e.ledger.Expired.Load()
			if row.Locked, err = e.ledger.Locked(ctx); err != nil {
				return nil, err
			}
			rows = append(rows, stated(row.Depth))
		}
	}
	if len(rows) == 0 {
		rows = append(rows, stated(row.Depth))
	}
	return rows, nil
}
