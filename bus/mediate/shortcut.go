package mediate

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/store"
)

// moment is how long a producer's ack may wait for the handlers.
const moment = time.Millisecond

// Shortcut serves an idle destination with one fsync in place of three. It
// mediates a lone send at once, and if that quickly gives just one message, stores
// that at its target as the send itself: one write, so exactly once as it stands.
//
// Otherwise it reports false, and the caller stores the send at the mediation
// point, where the mediator takes up the result without running the list again.
func (m *Mediator) Shortcut(ctx context.Context, send *store.Send) bool {
	if !m.turn.TryLock() {
		return false
	}
	var number uint64
	// Another program must never hear of a send that may not be stored.
	ok := m.life != nil && m.quick && !m.setup.Load().Dest.Mediation.Remote
	if ok {
		number, ok = m.point.Bypass(send.ID)
	}
	if !ok {
		m.turn.Unlock()
		return false
	}
	started := time.Now()
	j, done, wrote := &job{input: &message.Entry{Msg: send.Msg}}, make(chan struct{}), false
	go func() {
		m.newSession()
		m.mediateTimed(m.life, j)
		m.ahead, wrote = j, j.txn.Mark() > 0
		m.turn.Unlock()
		close(done)
	}()
	late := time.NewTimer(moment)
	defer late.Stop()
	select {
	case <-late.C:
		return false
	case <-done:
	}
	if !j.done.Load() || j.tally != &m.Passed && j.tally != &m.Skipped || j.again != nil || len(j.extras) > 0 || wrote {
		return false
	}
	output := []store.Send{{Msg: j.output.Msg, ID: send.ID, Kept: send.Kept, Number: number}}
	if m.store.Point(j.output.To).Admit(ctx, output); errors.Is(output[0].Err, flow.ErrFull) {
		return false
	}
	if m.turn.TryLock() { // else the mediator is at work, and has dropped it
		m.ahead = nil
		m.turn.Unlock()
	}
	output[0].Msg = send.Msg
	if *send = output[0]; send.Err == nil && !send.Duplicate {
		j.tally.Add(1)
		m.routes.add(j.output)
		m.point.Bypassed(time.Since(started))
	}
	return true
}

// mediateTimed learns from a lone message whether the list is quick. turn is held.
func (m *Mediator) mediateTimed(ctx context.Context, j *job) {
	started := time.Now()
	m.mediate(ctx, j, 0)
	if j.tally != &m.Skipped && j.tally != &m.Expired {
		m.quick = time.Since(started) < moment
	}
}

// adopt takes up the result of a shortcut that was not taken. turn is held.
func (m *Mediator) adopt(jobs []job) {
	ahead, first := m.ahead, &jobs[0]
	// The header has the id, and a hop count if the message has since come back here.
	if m.ahead = nil; ahead != nil && ahead.done.Load() && bytes.Equal(ahead.input.Msg.Header, first.input.Msg.Header) {
		first.result = ahead.result
		first.txn.Join(m.session)
		first.done.Store(true)
	}
}
