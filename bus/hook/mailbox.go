package hook

import (
	"context"
	"fmt"
	"sync"
)

const (
	// maxUnserved is above all that one message may send, and is charged overhead for each call.
	maxUnserved = 48 << 20
	overhead    = 512
)

var errFlooded = fmt.Errorf("the worker made over %d MiB of calls without waiting for their answers", maxUnserved>>20)

// mailbox holds what a worker has sent about one message. A worker need not wait
// for answers, and a call that was dropped would be a lost send, so it holds all or fails.
type mailbox struct {
	arrived chan struct{}

	mu     sync.Mutex
	queue  []answer
	size   int
	closed bool
}

func newMailbox() *mailbox { return &mailbox{arrived: make(chan struct{}, 1)} }

// put never blocks, and reports whether m was taken.
func (b *mailbox) put(m answer) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed = b.closed || b.size > maxUnserved; !b.closed {
		b.queue, b.size = append(b.queue, m), b.size+m.Size()+overhead
	}
	select {
	case b.arrived <- struct{}{}:
	default:
	}
	return !b.closed
}

func (b *mailbox) take(ctx context.Context) (answer, error) {
	for ctx.Err() == nil {
		if m, err := b.next(); m.Msg != nil || err != nil {
			return m, err
		}
		select {
		case <-b.arrived:
		case <-ctx.Done():
		}
	}
	return answer{}, ctx.Err()
}

func (b *mailbox) next() (m answer, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return m, errFlooded
	} else if len(b.queue) > 0 {
		m, b.queue[0] = b.queue[0], answer{}
		b.queue, b.size = b.queue[1:], b.size-m.Size()-overhead
	}
	return m, nil
}

// close returns what was not taken.
func (b *mailbox) close() []answer {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	return b.queue
}
