package mediate

import (
	"context"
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
	calls, cancel := context.WithCancel(m.life)
	var next, made, working atomic.Int64
	var halt atomic.Bool
	finished := make(chan struct{})
	defer func() { cancel(); <-finished }()

	workers := min(m.setup.Load().Dest.Mediation.Concurrency, len(jobs))
	working.Store(int64(workers))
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
		for {
			n, err := m.commit(context.WithoutCancel(ctx), jobs[committed:])
			if err != nil {
				return committed, err
			}
			if committed += n; n == 0 {
				break
			}
		}
	}
	return committed, ctx.Err()
}

// commit stores one journal record for a finished prefix of jobs, and returns its length.
func (m *Mediator) commit(ctx context.Context, jobs []job) (n int, err error) {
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
	jobs = jobs[:n]
	outputs := make([]message.Entry, 0, count)
	for i := range jobs {
		if outputs = append(outputs, jobs[i].extras...); jobs[i].output.To != "" {
			outputs = append(outputs, jobs[i].output)
		}
	}
	through := jobs[n-1].input.Pos
	if err := m.journal.Commit(ctx, m.point.ID(), m.cursor, through, outputs); err != nil {
		return 0, err
	}
	m.cursor = through
	m.point.Release(through)
	m.count(jobs)
	m.routes.add(outputs...)
	return n, nil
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
