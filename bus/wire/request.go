package wire

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

// requestTimeout is long, since the server answers every request unless the
// disk hangs or it abandons a batch.
const requestTimeout = 30 * time.Second

// ErrTimeout means that no answer came. The request may still be carried out.
var ErrTimeout = errors.New("the embedded server did not answer in time")

type request struct {
	mu     sync.Mutex // held while handle runs
	handle func(*Msg) (last bool)
	over   bool
	done   chan error
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Request sends the frames that build appends, and gives handle each answer to
// reply until handle returns true. handle is bound by the rules of
// Subscription, and is not called after Request returns.
func (c *Conn) Request(ctx context.Context, build func(frames []byte, reply string) []byte, handle func(*Msg) (last bool)) error {
	r := &request{handle: handle, done: make(chan error, 1)}
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = r
	c.mu.Unlock()
	defer func() {
		r.finish(nil)
		c.mu.Lock()
		delete(c.waiting, id)
		c.mu.Unlock()
	}()

	buf, _ := buffers.Get().(*[]byte)
	*buf = build((*buf)[:0], c.replySubject(id))
	err := c.Write(*buf)
	buffers.Put(buf)
	if err != nil {
		return err
	}
	timer := time.NewTimer(requestTimeout)
	defer timer.Stop()
	select {
	case err := <-r.done:
		return err
	case <-timer.C:
		return ErrTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *request) finish(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.over = true
		r.done <- err
	}
}

func (c *Conn) answer(msg *Msg) {
	if len(msg.Subject) <= len(c.inbox) {
		return
	}
	c.mu.Lock()
	r := c.waiting[Number(msg.Subject[len(c.inbox):])]
	c.mu.Unlock()
	if r == nil {
		return
	}
	r.mu.Lock()
	last := !r.over && r.handle(msg)
	r.mu.Unlock()
	if last {
		r.finish(nil)
	}
}

func (c *Conn) failWaiting() {
	c.mu.Lock()
	waiting, pongs := c.waiting, c.pongs
	c.waiting, c.pongs = map[uint64]*request{}, nil
	c.mu.Unlock()
	for _, r := range waiting {
		r.finish(ErrLost)
	}
	for _, pong := range pongs {
		pong <- ErrLost
	}
}

// MayAnswer reports whether the bus may publish to a client's reply subject.
// It must not do for a client what the client may not do itself.
func MayAnswer(reply string) bool {
	return !strings.HasPrefix(reply, "bus.") && !strings.HasPrefix(reply, "$JS.") && !strings.HasPrefix(reply, Private)
}
