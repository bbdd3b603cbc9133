// Package wire is the bus's own connection to its embedded server, for the
// paths that every message takes. Unlike nats.go it leaves headers undecoded
// and allocates nothing per message. Everything else uses nats.go.
package wire

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
)

const (
	// Private starts every subject that clients can neither publish nor subscribe to.
	Private = "_WP."
	// Ingest starts every subject that a stream listens on. The server refuses reply
	// subjects under $JS, so no answer of its own can ever be steered into a stream.
	Ingest = "$JS.EVENT.WAYPOST."

	// MaxSubject leaves room for a client's subject and reply in one line of the protocol, with the bus's prefixes.
	MaxSubject = 1536

	readBuffer = 256 << 10
	keptBuffer = 4 << 20
)

// ErrLost means that the connection broke, so a request may or may not have been carried out.
var ErrLost = errors.New("the connection to the embedded server was lost")

// Dialer says how to reach the embedded server as the bus.
type Dialer struct {
	Dial    func() (net.Conn, error)
	Token   string
	Timeout time.Duration // of a request, if not the default
	Account string        // "" is the bus's own
	Log     *slog.Logger
}

// Subscription gives Handle each message on Subject. Handle runs on the
// connection's one reader: it must not block, and may call only Post and Pace.
type Subscription struct {
	Subject string
	Handle  func(*Msg)
}

// Conn is safe for concurrent use. It never hears its own messages, and
// reconnects by itself.
type Conn struct {
	dialer Dialer
	subs   []Subscription
	inbox  string
	onLoss func()
	stop   context.CancelFunc
	done   sync.WaitGroup
	posted chan struct{}
	lastID atomic.Uint64
	behind atomic.Bool

	writing sync.Mutex // held across a write
	spare   []byte

	mu      sync.Mutex
	socket  net.Conn
	outbox  []byte
	waiting map[uint64]*request
	pongs   []chan error
}

// Connect returns once the subscriptions are in place. onLoss, if not nil, is
// called after each reconnection, since messages may have been missed.
func (d Dialer) Connect(ctx context.Context, onLoss func(), subs ...Subscription) (*Conn, error) {
	c := &Conn{
		dialer: d, onLoss: onLoss, inbox: Private + "inbox." + rand.Text()[:10] + ".",
		posted: make(chan struct{}, 1), waiting: map[uint64]*request{},
	}
	c.subs = append([]Subscription{{c.inbox + "*", c.answer}}, subs...)
	frames, err := c.dial()
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.done.Go(func() { c.keepReading(life, frames) })
	c.done.Go(func() { c.keepWriting(life) })
	if err := c.Flush(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) dial() (*frameReader, error) {
	socket, err := c.dialer.Dial()
	if err != nil {
		return nil, err
	}
	hello := fmt.Appendf(nil, `CONNECT {"verbose":false,"pedantic":false,"protocol":1,"echo":false,"headers":true,"no_responders":true,"auth_token":%q,"user":%q}`+crlf, c.dialer.Token, c.dialer.Account)
	for sid, s := range c.subs {
		hello = fmt.Appendf(hello, "SUB %s %d"+crlf, s.Subject, sid)
	}
	frames := &frameReader{r: bufio.NewReaderSize(socket, readBuffer)}
	if _, _, err := frames.next(&Msg{}); err != nil { // INFO
		_ = socket.Close()
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.socket, c.outbox = socket, hello
	c.wake()
	return frames, nil
}

func (c *Conn) keepReading(life context.Context, frames *frameReader) {
	for {
		socket := c.socket // only this goroutine changes it
		release := context.AfterFunc(life, func() { _ = socket.Close() })
		err := c.read(frames)
		release()
		_ = socket.Close()
		c.failWaiting()
		for frames = nil; frames == nil; frames, err = c.dial() {
			if flow.Sleep(life, 100*time.Millisecond) != nil {
				return
			}
			c.dialer.Log.Error("reconnecting to the embedded server", "error", err)
		}
		c.failWaiting()
		if c.onLoss != nil {
			c.onLoss()
		}
	}
}

func (c *Conn) read(frames *frameReader) error {
	var msg Msg
	for {
		op, sid, err := frames.next(&msg)
		switch {
		case err != nil:
			return err
		case op == "MSG" && sid >= len(c.subs): // see Pull
			c.deliver(uint64(sid-len(c.subs)), &msg)
		case op == "MSG":
			c.subs[sid].Handle(&msg)
		case op == "-ERR": // if it is fatal, the server closes the connection
			c.dialer.Log.Warn("the embedded server refused something", "said", string(frames.line))
		case op == "PING":
			c.Post(func(b []byte) []byte { return append(b, "PONG"+crlf...) })
		case op == "PONG":
			c.mu.Lock()
			if len(c.pongs) > 0 {
				c.pongs[0] <- nil
				c.pongs = c.pongs[1:]
			}
			c.mu.Unlock()
		}
	}
}

// Post sends the frames that build appends, soon and in order. It never blocks.
func (c *Conn) Post(build func(frames []byte) []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outbox = build(c.outbox); len(c.outbox) > keptBuffer {
		c.behind.Store(true)
	}
	c.wake()
}

// Pace waits for the server if much has been posted, so that a flood of requests cannot fill memory.
func (c *Conn) Pace() {
	if c.behind.Load() && c.behind.Swap(false) {
		_ = c.write() // the reader deals with a broken connection
	}
}

func (c *Conn) wake() {
	select {
	case c.posted <- struct{}{}:
	default:
	}
}

func (c *Conn) keepWriting(life context.Context) {
	for {
		select {
		case <-c.posted:
			_ = c.write() // the reader deals with a broken connection
		case <-life.Done():
			return
		}
	}
}

// write sends whole frames after everything posted so far, and returns once the server has read them.
func (c *Conn) write(parts ...[]byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	socket, posted := c.socket, c.outbox
	c.outbox = c.spare[:0]
	c.mu.Unlock()
	if c.spare = posted; cap(posted) > keptBuffer {
		c.spare = nil
	}
	for _, b := range append([][]byte{posted}, parts...) {
		if len(b) == 0 {
			continue
		}
		if _, err := socket.Write(b); err != nil {
			return ErrLost
		}
	}
	return nil
}

// Flush returns once the server has handled all that was sent, and everything
// that it had for this connection by then has been handled here.
func (c *Conn) Flush(ctx context.Context) error {
	pong := make(chan error, 1)
	c.Post(func(b []byte) []byte {
		c.pongs = append(c.pongs, pong)
		return append(b, "PING"+crlf...)
	})
	select {
	case err := <-pong:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Conn) replySubject(id uint64) string { return c.inbox + strconv.FormatUint(id, 10) }

// Close drops whatever is not yet sent.
func (c *Conn) Close() {
	c.stop()
	c.done.Wait()
}
