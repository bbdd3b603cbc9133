package door

import (
	"errors"
	"fmt"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/store"
)

// inlet is the sends that wait for one point. Door.mu guards it.
type inlet struct {
	sends   []store.Send
	senders []Sender
}

func cost(m message.Message) int64 { return int64(m.Size() + sendOverhead) }

func (d *Door) enqueue(to message.Point, s store.Send, from Sender) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reserved.Load()+cost(s.Msg) > Budget {
		return errBusy
	}
	d.reserved.Add(cost(s.Msg))
	in := d.inlets[to]
	if in == nil {
		in = &inlet{}
		d.inlets[to] = in
		d.writers.Go(func() { d.drain(to, in) })
	}
	in.sends, in.senders = append(in.sends, s), append(in.senders, from)
	return nil
}

// drain never waits to fill a group: what arrives during one write is the next.
func (d *Door) drain(to message.Point, in *inlet) {
	var taken inlet
	for {
		d.mu.Lock()
		taken, *in = *in, inlet{sends: taken.sends[:0], senders: taken.senders[:0]}
		if len(taken.sends) == 0 {
			delete(d.inlets, to)
			d.mu.Unlock()
			return
		}
		d.mu.Unlock()
		for sends, senders := taken.sends, taken.senders; len(sends) > 0; {
			n := groupSize(sends)
			d.admit(to, sends[:n], senders[:n])
			sends, senders = sends[n:], senders[n:]
		}
	}
}

func groupSize(sends []store.Send) int {
	size := 0
	for i := range sends {
		if size += sends[i].Msg.Size(); i > 0 && (i == store.GroupCount || size > store.GroupBytes) {
			return i
		}
	}
	return len(sends)
}

func (d *Door) admit(to message.Point, sends []store.Send, senders []Sender) {
	point := d.store.Point(to)
	if len(sends) > 1 || !d.flows.Shortcut(d.ctx, to, &sends[0]) {
		point.Admit(d.ctx, sends)
	}
	var full error
	var freed int64
	for i := range sends {
		s := &sends[i]
		if freed += cost(s.Msg); errors.Is(s.Err, flow.ErrFull) {
			if full == nil {
				full = d.fullError(to, point)
			}
			s.Err = full
		}
	}
	d.reserved.Add(-freed)
	d.answer(to, sends, senders)
	clear(sends)
}

func (d *Door) fullError(name message.Point, point store.Point) error {
	err := fmt.Errorf("%s is %w: max_messages is %d", name.Describe(), flow.ErrFull, point.Limit())
	if blocker := d.flows.Blocker(name); blocker != "" {
		err = fmt.Errorf("%w; %s", err, blocker)
	}
	return err
}
