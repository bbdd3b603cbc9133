package mediate

import (
	"context"
	"errors"
	"time"

	"github.com/waypost-bus/waypost/runtime/kv"
	"github.com/waypost-bus/waypost/sdk/abi"
)

var errConflict = errors.New("the message read a key that has since changed")

// newSession needs turn held.
func (m *Mediator) newSession() {
	if m.session = nil; len(m.setup.Load().Dest.Mediation.Buckets) > 0 {
		m.session = kv.NewSession(&m.store.KV.Buckets)
	}
}

func (m *Mediator) lock() (unlock func(), err error) {
	return m.store.KV.Lock(m.life, m.setup.Load().Dest.Mediation.Buckets, m.journal)
}

func writes(jobs []job) bool {
	for i := range jobs {
		if jobs[i].txn.Mark() > 0 {
			return true
		}
	}
	return false
}

// accept returns the jobs that saw what they would have, run one by one, and their writes.
func (m *Mediator) accept(jobs []job) (_ []job, writes abi.Fields, conflict error) {
	if m.session == nil {
		return jobs, nil, nil
	}
	batch := m.session.NewBatch()
	for i := range jobs {
		if !batch.Accept(jobs[i].txn) {
			return jobs[:i], batch.Pack(), errConflict
		}
	}
	return jobs, batch.Pack(), nil
}

// roundAlone follows a conflict. For a moment it runs one job at a time with the
// buckets locked, so that it gets on however busy other writers are.
func (m *Mediator) roundAlone(ctx context.Context, jobs []job) (committed int, err error) {
	unlock, err := m.lock()
	if err != nil {
		return 0, err
	}
	defer unlock()
	m.session.Forget()
	n, size, batch := 0, 0, m.session.NewBatch()
	for started := time.Now(); n < len(jobs) && size < heldBytes && ctx.Err() == nil && (n == 0 || time.Since(started) < commitEvery); n++ {
		j := &jobs[n]
		if !j.done.Load() || j.again != nil || !batch.Accept(j.txn) {
			j.reset()
			if m.mediate(m.life, j, 0); !j.done.Load() || j.again != nil || !batch.Accept(j.txn) {
				break
			}
		}
		j.txn.Share()
		size += j.size
	}
	committed, err = m.commitAll(ctx, jobs[:n], true)
	m.session.Forget() // so that other writers are seen again
	if err == nil {
		err = ctx.Err()
	}
	return committed, err
}
