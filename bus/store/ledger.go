package store

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/selector"
)

// Ledger is the bus's own account of one consumer. JetStream's ack floor also
// passes messages that were terminated or ran out of deliveries, so only an ack
// that the bus saw, or a move to the exception destination, takes one off here.
type Ledger struct {
	Name string
	// Expired counts the messages whose time to live ran out while they were open.
	Expired atomic.Uint64
	// Outcomes of deliveries.
	Acked, Naked, Exceptions atomic.Uint64
	Traffic                  Traffic

	queue  *Queue
	epoch  uint64
	start  uint64 // the first sequence that can be its
	filter selector.Filter
	failed flow.Signal

	mu       sync.Mutex
	spec     plan.Consumer
	open     *roaring64.Bitmap // neither acked nor failed
	count    int               // of open
	settled  *roaring64.Bitmap // acked or failed, after the first open one
	failures []failure         // not yet moved, in order
	numbered uint64            // failures ever
	naks     map[uint64]string // open messages that wait for redelivery, with their ack subjects
	clean    bool              // as loaded: nothing has been missed
	started  bool              // JetStream's consumer has been made to agree
	claimed  *roaring64.Bitmap // being taken, so the consumer is paused; or nil
	late     []failure         // of claimed messages
	unlocked unlocked
	held     bool // by an operator

	pausing sync.Mutex // guards paused
	paused  bool

	// Used by the patrol alone.
	sweepAt time.Time
	passed  uint64
}

// failure is a message that must go to the exception destination.
type failure struct {
	Index    uint64    `json:"index"`
	Seq      uint64    `json:"seq"`
	Reason   string    `json:"reason"`
	Detail   string    `json:"detail,omitempty"`
	Attempts int       `json:"attempts"`
	Time     time.Time `json:"time"`
}

// ledgerState is a ledger in a checkpoint. The sets are Roaring bitmaps.
type ledgerState struct {
	Epoch    uint64            `json:"epoch"`
	Start    uint64            `json:"start,omitempty"`
	Topic    string            `json:"topic,omitempty"`
	Selector string            `json:"selector,omitempty"`
	Naks     map[uint64]string `json:"naks,omitempty"` // only at a clean stop
	Floor    uint64            `json:"floor"`          // nothing before it is needed
	Open     []byte            `json:"open,omitempty"`
	Settled  []byte            `json:"settled,omitempty"`
	Failures []failure         `json:"failures,omitempty"`
	Numbered uint64            `json:"numbered,omitempty"`
}

func newLedger(q *Queue, name string, state *ledgerState, clean bool) (*Ledger, error) {
	if state == nil {
		state = &ledgerState{Epoch: newEpoch()}
	}
	l := &Ledger{
		Name: name, queue: q, epoch: state.Epoch, clean: clean, open: roaring64.New(), settled: roaring64.New(),
		failures: state.Failures, numbered: state.Numbered, naks: map[uint64]string{},
	}
	maps.Copy(l.naks, state.Naks)
	var err error
	l.start, l.filter.Topic = state.Start, state.Topic
	if l.filter.Selector, err = selector.Compile(state.Selector); err != nil {
		return nil, damaged("the selector of consumer %s cannot be read", name)
	}
	err = cmp.Or(unpackSet(l.open, state.Open), unpackSet(l.settled, state.Settled))
	l.count = int(l.open.GetCardinality())
	return l, err
}

// firstOpen is the oldest open message, or next if there is none. mu is held.
func (l *Ledger) firstOpen(next uint64) uint64 {
	if l.count == 0 {
		return next
	}
	return l.open.Minimum()
}

// first is the oldest open message, or the next to be stored.
func (l *Ledger) first() uint64 {
	l.queue.writing.Lock()
	defer l.queue.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.firstOpen(l.queue.last + 1)
}

// state needs the queue's writing held.
func (l *Ledger) state(stopping bool) (s *ledgerState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s = &ledgerState{Epoch: l.epoch, Floor: l.firstOpen(l.queue.last + 1), Failures: l.failures, Numbered: l.numbered}
	s.Start, s.Topic, s.Selector = l.start, l.filter.Topic, l.filter.Selector.String()
	if stopping {
		s.Naks = maps.Clone(l.naks)
	}
	l.settled.RemoveRange(0, s.Floor)
	for _, f := range l.failures {
		s.Floor = min(s.Floor, f.Seq)
	}
	s.Open, s.Settled = packSet(l.open), packSet(l.settled)
	return s
}

// Depth counts the messages that are waiting, delivered but not acked, or
// failed but not yet moved.
func (l *Ledger) Depth() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count + len(l.failures)
}

// Failed counts the messages that wait to be moved to the exception destination.
func (l *Ledger) Failed() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.failures)
}

func (l *Ledger) enter(first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first == last {
		l.open.Add(first)
	} else {
		l.open.AddRange(first, last+1)
	}
	l.count += int(last - first + 1)
	if l.started {
		l.Traffic.Entered.Add(last - first + 1)
	}
}

// withdraw takes back the messages from seq on, which were not stored after all.
func (l *Ledger) withdraw(seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count > 0 {
		l.open.RemoveRange(seq, l.open.Maximum()+1)
		l.count = int(l.open.GetCardinality())
	}
}

// close takes a message out of the open set, if it is there. mu is held.
func (l *Ledger) close(seq uint64) bool {
	if !l.open.Contains(seq) {
		return false
	}
	l.open.Remove(seq)
	l.settled.Add(seq)
	l.count--
	delete(l.naks, seq)
	return true
}

// closeAll closes the open messages among seqs, and returns them.
func (l *Ledger) closeAll(seqs *roaring64.Bitmap) *roaring64.Bitmap {
	l.mu.Lock()
	defer l.mu.Unlock()
	gone := roaring64.And(l.open, seqs)
	l.open.AndNot(gone)
	l.settled.Or(gone)
	l.count -= int(gone.GetCardinality())
	maps.DeleteFunc(l.naks, func(seq uint64, _ string) bool { return gone.Contains(seq) })
	return gone
}

func (l *Ledger) acked(d delivery) {
	l.mu.Lock()
	closed := l.close(d.seq)
	l.mu.Unlock()
	if closed {
		l.Acked.Add(1)
		l.Traffic.Waits.Add(time.Duration(time.Now().UnixNano()-d.stored), 1)
		l.queue.touch()
		l.queue.changed.Notify()
	}
}

func (l *Ledger) fail(f failure) {
	l.mu.Lock()
	if l.claimed != nil && l.claimed.Contains(f.Seq) {
		l.late = append(l.late, f)
		l.mu.Unlock()
		return
	}
	closed := l.close(f.Seq)
	if closed {
		l.Exceptions.Add(1)
		l.numbered++
		f.Index, f.Time = l.numbered, time.Now()
		l.failures = append(l.failures, f)
		l.queue.touch() // before anyone can see the failure, so that no checkpoint skips it
	}
	l.mu.Unlock()
	if closed {
		l.failed.Notify()
	}
}

func (l *Ledger) consumer() plan.Consumer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spec
}

func (l *Ledger) isStarted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started
}
