package plan

import (
	"fmt"
	"maps"
	"time"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/internal/suggest"
	"github.com/waypost-bus/waypost/bus/message"
)

// UnknownError means that an address names no destination.
type UnknownError struct {
	Address message.Address
	plan    *Plan
}

func (e *UnknownError) Error() string {
	if bus := e.plan.Bus.Name; e.Address.Bus != "" && e.Address.Bus != bus {
		return fmt.Sprintf("bus %q is not defined; this one is %q", e.Address.Bus, bus)
	}
	const searchable = 200 // beyond that, a flood of wrong names would cost too much
	var hint string
	if len(e.plan.destinations) <= searchable {
		hint = suggest.Hint(e.Address.Name, maps.Keys(e.plan.destinations))
	}
	return fmt.Sprintf("destination %q is not defined%s", e.Address.Name, hint)
}

// Resolve finds the destination at an address.
func (p *Plan) Resolve(address string) (*Destination, error) {
	if d := p.destinations[address]; d != nil {
		return d, nil
	}
	a, err := message.ParseAddress(address)
	if err != nil {
		return nil, err
	}
	if d := p.destinations[a.Name]; d != nil && (a.Bus == "" || a.Bus == p.Bus.Name) {
		return d, nil
	}
	return nil, &UnknownError{Address: a, plan: p}
}

// StuckError means that a message must go to an exception destination, and the
// destination where it failed has none.
type StuckError struct{ message.Exception }

func (e *StuckError) Error() string { return e.Reason + ": " + e.Detail }

// Arrive routes a message that is sent to d. The only error is a *StuckError.
func (p *Plan) Arrive(d *Destination, m message.Message) (message.Entry, error) {
	return p.arrive(d, m, message.MaxHops)
}

func (p *Plan) arrive(d *Destination, m message.Message, maxHops int) (message.Entry, error) {
	if len(d.ForwardPath) > 0 && m.Header.Path() == nil {
		m.Header = m.Header.WithPath(d.ForwardPath)
	}
	if d.Mediation != nil {
		return message.Entry{To: d.mediationPoint, Msg: m}, nil
	}
	return p.leave(d, m, maxHops)
}

// Leave routes a message that d has finished with: along its forward path, or
// else to d's consumers. The only error is a *StuckError.
func (p *Plan) Leave(d *Destination, m message.Message) (message.Entry, error) {
	return p.leave(d, m, message.MaxHops)
}

func (p *Plan) leave(d *Destination, m message.Message, maxHops int) (message.Entry, error) {
	path := m.Header.Path()
	if len(path) == 0 {
		return message.Entry{To: d.endPoint, Msg: m}, nil
	}
	next, err := p.Resolve(path[0])
	if err != nil {
		return p.unroutable(d, m, message.ReasonUnknown, "the next hop: "+err.Error())
	}
	hops := m.Hops() + 1
	if hops > maxHops {
		return p.unroutable(d, m, message.ReasonHops, fmt.Sprintf("forwarding to %q would be hop %d; the limit is %d", path[0], hops, maxHops))
	}
	return p.arrive(next, m.Forwarded(hops, path[1:]), maxHops)
}

// Send routes an extra message that a handler at d made for address. It counts
// as a hop, so that handlers cannot send to each other for ever.
func (p *Plan) Send(d *Destination, address string, m message.Message) (message.Entry, error) {
	if _, err := message.ParseAddress(address); err != nil {
		return p.unroutable(d, m, message.ReasonUnknown, "an extra send: "+err.Error())
	}
	m.Header = m.Header.WithPath(append([]string{address}, m.Header.Path()...))
	return p.Leave(d, m)
}

// unroutable keeps the message as it is now: mediation, if any, has succeeded.
func (p *Plan) unroutable(d *Destination, m message.Message, reason, detail string) (message.Entry, error) {
	e := message.Exception{Reason: reason, Detail: detail, Point: d.endPoint, Time: time.Now()}
	return p.Except(d, m, e)
}

// Except routes a message that failed at d. The only error is a *StuckError.
func (p *Plan) Except(d *Destination, m message.Message, e message.Exception) (message.Entry, error) {
	if d.Exception == "" {
		return message.Entry{}, &StuckError{e}
	}
	return p.Rescue(d, m, e), nil
}

// Rescue is Except for a message that cannot stay: without an exception
// destination of d's own, it goes to the built-in one. Its point depends on d alone.
func (p *Plan) Rescue(d *Destination, m message.Message, e message.Exception) message.Entry {
	name := d.Exception
	if name == "" {
		name = config.Exceptions
	}
	// With its path set aside, only configured paths apply, which always resolve.
	const noLimit = 1 << 30
	entry, _ := p.arrive(p.destinations[name], m.Except(e), noLimit)
	return entry
}
