package mediate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const (
	readBytes    = 1 << 20
	maxRetryWait = 30 * time.Second
	// All that one message gives must fit one journal record.
	maxOutput     = 30 << 20
	entryOverhead = message.MaxName + 16
)

// Mediator mediates one destination.
type Mediator struct {
	// Counts since the bus started, by what became of the message.
	Passed, Skipped, Dropped, Expired, Failed, Retries atomic.Uint64
	// Trouble says why the head message is waiting, if it is.
	Trouble flow.Trouble

	plan     *plan.Plan
	dest     *plan.Destination
	list     runtime.List
	point    *store.MediationPoint
	journal  *store.Journal
	log      *slog.Logger
	warnings rate.Sometimes
	cursor   message.Position

	turn  sync.Mutex      // held while the list runs, by the mediator or a shortcut; guards the next group
	life  context.Context // set while Run runs
	quick bool            // the last lone message took the list only a moment
	ahead *job            // mediated by a shortcut, before it was stored
}

// New returns a mediator that has not started.
func New(p *plan.Plan, d *plan.Destination, list runtime.List, point *store.MediationPoint, log *slog.Logger) *Mediator {
	return &Mediator{
		plan: p, dest: d, list: list, point: point, journal: point.Journal(),
		log: log.With("destination", d.Name), warnings: rate.Sometimes{First: 10, Interval: time.Second},
	}
}

// Run mediates until ctx is done. Work that is not committed by then is done again at the next start.
func (m *Mediator) Run(ctx context.Context) {
	m.setLife(ctx)
	defer m.setLife(nil) //nolint:staticcheck // nil is "not running"
	flow.Persist(ctx, m.log, &m.Trouble, m.run)
}

func (m *Mediator) setLife(ctx context.Context) {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.life = ctx
}

func (m *Mediator) run(ctx context.Context) (err error) {
	if m.cursor, err = m.journal.Cursor(ctx, m.point.ID()); err != nil {
		return err
	}
	m.point.Release(m.cursor)
	m.Trouble.Clear()
	var spare []job
	for {
		entries, err := m.point.Read(ctx, m.cursor, readBytes)
		if err != nil {
			return err
		}
		jobs := append(spare[:0], make([]job, len(entries))...)
		for i := range entries {
			jobs[i].input = &entries[i]
		}
		m.turn.Lock()
		err = m.finish(ctx, jobs)
		m.turn.Unlock()
		if err != nil {
			return err
		}
		// Kept only under load, so that an idle destination holds nothing.
		if spare = nil; m.point.Depth() > 0 {
			spare = jobs
		}
	}
}

// finish mediates and commits jobs, in order.
func (m *Mediator) finish(ctx context.Context, jobs []job) error {
	m.adopt(jobs)
	for len(jobs) > 0 {
		if err := m.journal.WaitForRoom(ctx); err != nil {
			return err
		}
		n, err := m.round(ctx, jobs[:min(len(jobs), max(1, m.journal.Room()))])
		if err != nil {
			return err
		}
		if jobs = jobs[n:]; len(jobs) == 0 || jobs[0].again == nil {
			continue
		}
		if err := m.retry(ctx, &jobs[0]); err != nil {
			return err
		}
		// Whatever held the head up has passed, so the others need not wait.
		for i := range jobs {
			if jobs[i].again != nil {
				jobs[i].reset()
			}
		}
	}
	return nil
}

// job is one message on its way through the list.
type job struct {
	input *message.Entry
	done  atomic.Bool // publishes the rest to the goroutine that commits
	result
}

type result struct {
	tally  *atomic.Uint64 // counts it once it is committed
	extras []message.Entry
	output message.Entry      // with no To if there is none
	again  *message.Exception // why it must be tried again
	size   int                // of extras and output
}

func (j *job) reset() {
	j.done.Store(false)
	j.result = result{}
}

// mediate runs the list, and routes what it gives. earlier is how many tries came before.
func (m *Mediator) mediate(ctx context.Context, j *job, earlier int) {
	msg := j.input.Msg
	res := runtime.Result{Result: abi.Result{Header: msg.Header, Body: msg.Body}}
	switch {
	case msg.Expired():
		res.Outcome, j.tally = abi.Drop, &m.Expired
	case !m.dest.Mediation.Filter.Matches(msg.Header):
		j.tally = &m.Skipped
	default:
		if res = Apply(ctx, m.list, msg, nil); ctx.Err() != nil {
			return
		}
	}
	err := m.route(j, res, earlier)
	if size := j.size + len(j.extras)*entryOverhead; size > maxOutput {
		j.reset()
		err = m.route(j, badResult(fmt.Errorf("the output is %d bytes with the bus's headers; the limit is %d", size, maxOutput)), earlier)
	}
	if err != nil {
		stuck := &plan.StuckError{}
		errors.As(err, &stuck)
		j.extras, j.again = nil, &stuck.Exception
	}
	j.done.Store(true)
}

func (m *Mediator) route(j *job, res runtime.Result, earlier int) (err error) {
	for _, s := range res.Sends {
		extra, err := m.plan.Send(m.dest, s.Address, message.Message{Header: s.Header, Body: s.Body})
		if err != nil {
			return err
		}
		j.extras, j.size = append(j.extras, extra), j.size+extra.Msg.Size()
	}
	switch res.Outcome {
	case abi.Drop:
		j.tally = cmp.Or(j.tally, &m.Dropped)
	case abi.Pass:
		j.tally = cmp.Or(j.tally, &m.Passed)
		j.output, err = m.plan.Leave(m.dest, message.Message{Header: res.Header, Body: res.Body})
	default:
		j.tally = &m.Failed
		e := Explain(res)
		e.Point, e.Attempts = message.MediationPoint.Of(m.dest.Name), e.Attempts+earlier
		if res.Outcome == abi.Retry {
			j.again = &e
		} else {
			j.output, err = m.plan.Except(m.dest, j.input.Msg, e)
		}
	}
	j.size += j.output.Msg.Size()
	return err
}

// retry tries the head message until it has another outcome, or its time is up.
// Only time spent here counts towards retry_for.
func (m *Mediator) retry(ctx context.Context, j *job) error {
	defer m.Trouble.Clear()
	settings, started := m.dest.Mediation, time.Now()
	wait := settings.RetryWait
	for tries := 1; j.again != nil; tries++ {
		pause := wait
		if left := settings.RetryFor - time.Since(started); m.dest.Exception != "" && left <= 0 {
			j.output, j.tally = m.plan.Rescue(m.dest, j.input.Msg, *j.again), &m.Failed
			j.again, j.size = nil, j.output.Msg.Size()
			return nil
		} else if m.dest.Exception != "" {
			pause = min(wait, left)
		}
		if expiry := j.input.Msg.Expiry(); !expiry.IsZero() {
			pause = min(pause, time.Until(expiry)+time.Millisecond)
		}
		id := j.input.Msg.Header.Get(message.HeaderID)
		m.Trouble.Set(fmt.Sprintf("message %s will be tried again (%d tries so far): %.200s", id, tries, j.again.Detail))
		m.warnings.Do(func() { m.log.Warn("will mediate again", "id", id, "handler", j.again.Handler, "in", pause) })
		m.Retries.Add(1)
		if err := flow.Sleep(ctx, pause); err != nil {
			return err
		}
		wait = min(2*wait, max(maxRetryWait, settings.RetryWait))
		j.reset()
		m.mediate(ctx, j, tries)
	}
	return ctx.Err()
}
