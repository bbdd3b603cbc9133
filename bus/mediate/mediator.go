package mediate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/runtime/kv"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const (
	readBytes    = 1 << 20
	maxRetryWait = 30 * time.Second
	// grace is how long a stop waits for the calls in progress, so that they need not be made again.
	grace = time.Second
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

	setup    atomic.Pointer[Setup]
	store    *store.Store
	point    *store.MediationPoint
	journal  *store.Journal
	log      *slog.Logger
	warnings rate.Sometimes
	cursor   message.Position
	stuck    stuck
	retrying atomic.Uint64
	routes   routes

	turn    sync.Mutex      // held while the list runs, by the mediator or a shortcut; guards the next group
	life    context.Context // of the handlers' calls; set while Run runs
	quick   bool            // the last lone message took the list only a moment
	ahead   *job            // mediated by a shortcut, before it was stored
	session *kv.Session     // nil if the list has no buckets
}

// Setup is what a mediator takes from the definition.
type Setup struct {
	Plan *plan.Plan
	Dest *plan.Destination
	List runtime.List
}

// New returns a mediator that needs Set before it runs.
func New(s *store.Store, point *store.MediationPoint, log *slog.Logger) *Mediator {
	return &Mediator{store: s, point: point, log: log, warnings: rate.Sometimes{First: 10, Interval: time.Second}}
}

// Point is what it mediates.
func (m *Mediator) Point() *store.MediationPoint { return m.point }

// Set gives the mediator its setup. While it runs, only one that does the same.
func (m *Mediator) Set(s Setup) { m.setup.Store(&s) }

// Runs reports whether s has the list and settings that the mediator has.
func (m *Mediator) Runs(s Setup) bool {
	now := m.setup.Load()
	return reflect.DeepEqual(now.Dest.Mediation, s.Dest.Mediation) &&
		slices.EqualFunc(now.List, s.List, func(a, b runtime.Step) bool { return a.Handler == b.Handler })
}

// Run mediates until ctx is done, and then commits what it has finished. It may be called again.
func (m *Mediator) Run(ctx context.Context) {
	calls, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, abort) })()
	m.journal = m.point.Journal()
	m.setLife(calls)
	defer m.setLife(nil) //nolint:staticcheck // nil is "not running"
	defer m.Trouble.Clear()
	flow.Persist(ctx, m.log, &m.Trouble, m.run)
}

func (m *Mediator) setLife(ctx context.Context) {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.life, m.ahead = ctx, nil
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
	if m.newSession(); m.session != nil { // so that it sees what other members have written
		if err := m.store.KV.CatchUp(ctx); err != nil {
			return err
		}
	}
	m.adopt(jobs)
	for round := m.round; len(jobs) > 0; {
		if err := m.journal.WaitForRoom(ctx); err != nil {
			return err
		}
		n, err := round(ctx, jobs[:min(len(jobs), max(1, m.journal.Room()))])
		if jobs, round = jobs[n:], m.round; errors.Is(err, errConflict) {
			round = m.roundAlone
			continue
		} else if err != nil {
			return err
		} else if len(jobs) == 0 || jobs[0].again == nil {
			continue
		}
		m.session.Forget() // what later messages would write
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
	ready  func() bool        // with again: whether a hook has a worker now
	txn    *kv.Txn
	size   int // of extras, output and txn
}

func (j *job) reset() {
	j.done.Store(false)
	j.result = result{}
}

// mediate runs the list, and routes what it gives. earlier is how many tries came before.
func (m *Mediator) mediate(ctx context.Context, j *job, earlier int) {
	msg, setup := j.input.Msg, m.setup.Load()
	res := runtime.Result{Result: abi.Result{Header: msg.Header, Body: msg.Body}}
	var txn *kv.Txn
	switch {
	case msg.Expired():
		res.Outcome, j.tally = abi.Drop, &m.Expired
	case len(setup.List) == 0 || !setup.Dest.Mediation.Filter.Matches(msg.Header):
		j.tally = &m.Skipped
	default:
		txn = m.session.Begin()
		if res = Apply(ctx, setup.List, msg, txn, nil); ctx.Err() != nil {
			return
		}
	}
	err := m.route(j, res, earlier)
	if size := j.size + len(j.extras)*entryOverhead + txn.Size(); size > maxOutput {
		j.reset()
		txn.Undo(0)
		err = m.route(j, badResult(fmt.Errorf("the output is %d bytes with the bus's headers; the limit is %d", size, maxOutput)), earlier)
	}
	if err != nil {
		stuck := &plan.StuckError{}
		errors.As(err, &stuck)
		j.extras, j.again = nil, &stuck.Exception
	}
	if j.ready = res.Ready; j.again == nil {
		j.txn, j.size = txn, j.size+txn.Size()
		txn.Share()
	}
	j.done.Store(true)
}

func (m *Mediator) route(j *job, res runtime.Result, earlier int) (err error) {
	setup := m.setup.Load()
	for _, s := range res.Sends {
		extra, err := setup.Plan.Send(setup.Dest, s.Address, message.Message{Header: s.Header, Body: s.Body})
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
		j.output, err = setup.Plan.Leave(setup.Dest, message.Message{Header: res.Header, Body: res.Body})
	default:
		j.tally = &m.Failed
		res.Detail = setup.Plan.Mask.Apply(res.Detail)
		e := Explain(res)
		e.Point, e.Attempts = message.MediationPoint.Of(setup.Dest.Site), e.Attempts+earlier
		if res.Outcome == abi.Retry {
			j.again = &e
		} else {
			j.output, err = setup.Plan.Except(setup.Dest, j.input.Msg, e)
		}
	}
	j.size += j.output.Msg.Size()
	return err
}
