package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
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

// Request sends what send publishes, and gives handle each answer
// until handle returns true. handle is bound by the rules of
// Subscription, and is not called after Request returns.
func (c *Conn) Request(ctx context.Context, send func(*Writer), handle func(*Msg) (last bool)) error {
	return c.request(ctx, c.lastID.Add(1), send, handle)
}

// Pull is Request for a consumer's messages. They come under their own subjects,
// so only a subscription of its own can tell them from other answers.
func (c *Conn) Pull(ctx context.Context, subject string, body []byte, handle func(*Msg) (last bool)) error {
	id := c.lastID.Add(1)
	reply, sid := c.replySubject(id)+".pull", id+uint64(len(c.subs))
	c.Post(func(b []byte) []byte { return fmt.Appendf(b, "SUB %s %d"+crlf, reply, sid) })
	defer c.Post(func(b []byte) []byte { return fmt.Appendf(b, "UNSUB %d"+crlf, sid) })
	return c.request(ctx, id, func(w *Writer) { w.Publish(subject, reply, body) }, handle)
}

func (c *Conn) request(ctx context.Context, id uint64, send func(*Writer), handle func(*Msg) (last bool)) error {
	r := &request{handle: handle, done: make(chan error, 1)}
	c.mu.Lock()
	c.waiting[id] = r
	c.mu.Unlock()
	defer func() {
		r.finish(nil)
		c.mu.Lock()
		delete(c.waiting, id)
		c.mu.Unlock()
	}()

	if err := c.Send(func(w *Writer) { w.Reply = c.replySubject(id); send(w) }); err != nil {
		return err
	}
	timer := time.NewTimer(cmp.Or(c.dialer.Timeout, requestTimeout))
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
	if id, ok := bytes.CutPrefix(msg.Subject, []byte(c.inbox)); ok {
		c.deliver(Number(id), msg)
	}
}

func (c *Conn) deliver(id uint64, msg *Msg) {
	c.mu.Lock()
	r := c.waiting[id]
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

// SafeReply is a client's reply subject, or "" if the bus may not answer there:
// it must not publish for a client where the client may not itself.
func (m *Msg) SafeReply() string {
	if len(m.Reply) == 0 || len(m.Reply) > MaxSubject || m.Reply[0] == '$' || bytes.HasPrefix(m.Reply, []byte("bus.")) || bytes.HasPrefix(m.Reply, []byte(Private)) {
		return ""
	}
	return string(m.Reply)
}
