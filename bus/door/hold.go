package door

import (
	"bytes"
	"context"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// heldSend came while the definition was changing, and is routed by the new one.
type heldSend struct {
	from    Sender
	address string
	msg     message.Message
}

// Hold returns once every send taken so far is stored and answered. Later ones
// wait for Release, or with a refusal, get that.
func (d *Door) Hold(refusal error) {
	d.Refuse(refusal)
	_ = d.idle.Until(context.Background(), func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return len(d.inlets) == 0
	})
}

// Refuse is Hold without the wait.
func (d *Door) Refuse(refusal error) {
	d.routing.Lock()
	defer d.routing.Unlock()
	d.plan, d.refusal = nil, refusal
	if refusal != nil {
		d.passHeld(d.hold)
	}
}

// Release routes the held sends, and all later ones, by p.
func (d *Door) Release(p *plan.Plan) {
	d.routing.Lock()
	defer d.routing.Unlock()
	d.plan = p
	d.passHeld(d.route)
}

func (d *Door) passHeld(to func(from Sender, address string, m message.Message)) {
	held := d.held
	d.held = nil
	for _, s := range held {
		d.reserved.Add(-cost(s.msg))
		to(s.from, s.address, s.msg)
	}
}

func (d *Door) hold(from Sender, address string, m message.Message) {
	switch {
	case d.refusal != nil:
		d.refuse(from, refusal{unavailable, d.refusal})
	case d.reserved.Load()+cost(m) > Budget:
		d.refuse(from, classify(errBusy))
	default:
		d.reserved.Add(cost(m))
		d.held = append(d.held, heldSend{from, address, message.Message{Header: bytes.Clone(m.Header), Body: bytes.Clone(m.Body)}})
	}
}
