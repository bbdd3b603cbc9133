package mediate

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/store"
)

const (
	// commitEvery is how long a finished message waits for slower ones behind it.
	commitEvery = 10 * time.Millisecond
	// heldBytes is how much output may wait for a commit before workers stop taking messages.
	heldBytes = 16 << 20
)

// round has workers mediate jobs while it commits the finished ones in order.
// It ends early at a job that must be tried again, or when much output is held
// up, and returns how many it committed.
func (m *Mediator) round(ctx context.Context, jobs []job) (committed int, err error) {
	// Jobs that an earlier round finished may be out of date, and would mislead new ones.
	if committed, err = m.commitAll(ctx, jobs, false); err != nil || committed == len(jobs) {
		return committed, err
	}
	calls, cancel := context.WithCancel(m.life)
	var next, made, working atomic.Int64
	var halt atomic.Bool
	finished := make(chan struct{})
	defer func() { cancel(); <-finished }()

	workers := min(m.setup.Load().Dest.Mediation.Concurrency, len(jobs))
	working.Store(int64(workers))
	next.Store(int64(committed))
	for range workers {
		go func() {
			for !halt.Load() && ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= len(jobs) {
					break
				}
				j := &jobs[i]
				if !j.done.Load() && len(jobs) == 1 {
					m.mediateTimed(calls, j)
				} else if !j.done.Load() {
					m.mediate(calls, j, 0)
				}
				if !j.done.Load() || j.again != nil || made.Add(int64(j.size)) > heldBytes {
					halt.Store(true)
				}
			}
			if working.Add(-1) == 0 {
				close(finished)
			}
		}()
	}

	tick := time.NewTicker(commitEvery)
	defer tick.Stop()
	for last := false; !last; {
		select {
		case <-finished:
			last = true
		case <-tick.C:
		}
		n, err := m.commitAll(ctx, jobs[committed:], false)
		if committed += n; errors.Is(err, errConflict) { // the calls in progress may well be of use
			halt.Store(true)
			<-finished
		}
		if err != nil {
			return committed, err
		}
	}
	return committed, ctx.Err()
}

// commitAll commits the finished prefix of jobs, even if ctx is done. locked says that their buckets are.
func (m *Mediator) commitAll(ctx context.Context, jobs []job, locked bool) (committed int, err error) {
	for n := 1; n > 0 && err == nil; committed += n {
		n, err = m.commit(context.WithoutCancel(ctx), jobs[committed:], locked)
	}
	return committed, err
}

// commit stores one journal record for a finished prefix of jobs, and returns its length.
func (m *Mediator) commit(ctx context.Context, jobs []job, locked bool) (n int, err error) {
	size, count := 0, 0
	for ; n < len(jobs) && jobs[n].done.Load() && jobs[n].again == nil; n++ {
		if size += jobs[n].size; n > 0 && (size > store.GroupBytes || count >= store.GroupCount) {
			break
		}
		count += 1 + len(jobs[n].extras)
	}
	if n == 0 {
		return 0, nil
	}
	if !locked && m.session != nil && writes(jobs[:n]) {
		unlock, err := m.lock()
		if err != nil {
			return 0, err
		}
		defer unlock()
	}
	jobs, written, conflict := m.accept(jobs[:n])
	if len(jobs) == 0 {
		return 0, conflict
	}
	outputs := make([]message.Entry, 0, count+1)
	for i := range jobs {
		if outputs = append(outputs, jobs[i].extras...); jobs[i].output.To != "" {
			outputs = append(outputs, jobs[i].output)
		}
	}
	through := jobs[len(jobs)-1].input.Pos
	if err := m.journal.Commit(ctx, m.point.ID(), m.cursor, through, outputs, written); err != nil {
		return 0, err
	}
	m.cursor = through
	m.point.Release(through)
	m.count(jobs)
	m.routes.add(outputs...)
	return len(jobs), conflict
}

func (m *Mediator) count(jobs []job) {
	for i := range jobs {
		j := &jobs[i]
		if j.tally.Add(1); j.tally == &m.Failed {
			m.warnings.Do(func() {
				h := j.output.Msg.Header
				m.log.Warn("message sent to the exception destination", "id", h.Get(message.HeaderID),
					"handler", h.Get(message.HeaderExceptionHandler), "reason", h.Get(message.HeaderExceptionReason))
			})
		}
	}
}
