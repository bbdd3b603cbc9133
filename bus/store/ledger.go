package store

import (
	"bytes"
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
	paused   bool

	sweepAt time.Time // used by the patrol alone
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
	for set, data := range map[*roaring64.Bitmap][]byte{l.open: state.Open, l.settled: state.Settled} {
		if len(data) == 0 {
			continue
		}
		if _, err := set.ReadFrom(bytes.NewReader(data)); err != nil {
			return nil, damaged("the ledger of consumer %s cannot be read", name)
		}
	}
	l.count = int(l.open.GetCardinality())
	return l, nil
}

// firstOpen is the oldest open message, or next if there is none. mu is held.
func (l *Ledger) firstOpen(next uint64) uint64 {
	if l.count == 0 {
		return next
	}
	return l.open.Minimum()
}

// state needs the queue's writing held.
func (l *Ledger) state(stopping bool) (s *ledgerState, err error) {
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
	for set, into := range map[*roaring64.Bitmap]*[]byte{l.open: &s.Open, l.settled: &s.Settled} {
		if set.IsEmpty() {
			continue
		}
		set.RunOptimize()
		if *into, err = set.ToBytes(); err != nil {
			return nil, err
		}
	}
	return s, nil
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

func (l *Ledger) acked(seq uint64) {
	l.mu.Lock()
	closed := l.close(seq)
	l.mu.Unlock()
	if closed {
		l.queue.touch()
		l.queue.changed.Notify()
	}
}

func (l *Ledger) fail(f failure) {
	l.mu.Lock()
	closed := l.close(f.Seq)
	if closed {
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
