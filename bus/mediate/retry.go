package mediate

import (
	"context"
	"fmt"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
)

// stuck is the message that is being tried again. It outlasts a Run, so that a
// change to the bus does not start retry_for again.
type stuck struct {
	index uint64
	tries int
	spent time.Duration
}

// Retrying returns the index of the message that waits for another try, or 0.
func (m *Mediator) Retrying() uint64 { return m.retrying.Load() }

// retry tries the head message until it has another outcome, or its time is up.
// Only time spent here counts towards retry_for.
func (m *Mediator) retry(ctx context.Context, j *job) error {
	if m.stuck.index != j.input.Pos.Index {
		m.stuck = stuck{index: j.input.Pos.Index}
	}
	setup, started := m.setup.Load(), time.Now().Add(-m.stuck.spent)
	m.retrying.Store(m.stuck.index)
	defer func() {
		m.stuck.spent = time.Since(started)
		m.retrying.Store(0)
		m.Trouble.Clear()
	}()
	settings := setup.Dest.Mediation
	for wait := settings.RetryWait; j.again != nil; wait = min(2*wait, max(maxRetryWait, settings.RetryWait)) {
		if j.ready != nil {
			began := time.Now()
			err := m.awaitWorker(ctx, j)
			if started, wait = started.Add(time.Since(began)), settings.RetryWait/2; err != nil {
				return err
			}
			continue
		}
		m.stuck.tries++
		pause := wait
		if left := settings.RetryFor - time.Since(started); setup.Dest.Exception != "" && left <= 0 {
			j.again.Attempts = max(j.again.Attempts, m.stuck.tries)
			j.output, j.tally = setup.Plan.Rescue(setup.Dest, j.input.Msg, *j.again), &m.Failed
			j.again, j.size = nil, j.output.Msg.Size()
			return nil
		} else if setup.Dest.Exception != "" {
			pause = min(wait, left)
		}
		if expiry := j.input.Msg.Expiry(); !expiry.IsZero() {
			pause = min(pause, time.Until(expiry)+time.Millisecond)
		}
		id := j.input.Msg.Header.Get(message.HeaderID)
		m.Trouble.Set(fmt.Sprintf("message %s will be tried again (%d tries so far): %.200s", id, m.stuck.tries, j.again.Detail))
		m.warnings.Do(func() { m.log.Warn("will mediate again", "id", id, "handler", j.again.Handler, "in", pause) })
		m.Retries.Add(1)
		if err := flow.Sleep(ctx, pause); err != nil {
			return err
		}
		j.reset()
		m.mediate(m.life, j, m.stuck.tries)
	}
	return nil
}

// awaitWorker tries the head message again once its hook has a worker. The wait
// is not the message's fault, so it has no end.
func (m *Mediator) awaitWorker(ctx context.Context, j *job) error {
	const often = 50 * time.Millisecond
	m.Trouble.Set(j.again.Detail)
	m.warnings.Do(func() { m.log.Warn("messages wait for a worker", "handler", j.again.Handler) })
	for ready := false; !ready; ready = j.ready() || j.input.Msg.Expired() {
		if err := flow.Sleep(ctx, often); err != nil {
			return err
		}
	}
	m.Trouble.Clear()
	j.reset()
	m.mediate(m.life, j, m.stuck.tries)
	return nil
}
