// Package door is the front door: it takes producers' sends, stores whatever
// has arrived for a point as one group, and then answers each producer.
package door

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
	"github.com/waypost-bus/waypost/bus/wire"
)

const (
	// Budget is how many bytes of sends may wait for the disk, over all producers.
	Budget = 128 << 20
	// sendOverhead is what a waiting send costs beyond its bytes.
	sendOverhead = 160
)

// Flows is what the door needs to know of the rest of the bus.
type Flows interface {
	// Blocker says what a full point waits for, or "".
	Blocker(point message.Point) string
	// Shortcut may store a lone send for a mediation point further on, and then
	// fills in its result and reports true.
	Shortcut(ctx context.Context, point message.Point, send *store.Send) bool
}

// Door is safe for concurrent use.
type Door struct {
	// Refused counts the sends that were not stored; Unanswered, those of them
	// that had no reply subject, so that their producers do not know.
	Refused, Unanswered atomic.Uint64

	store    *store.Store
	flows    Flows
	log      *slog.Logger
	conn     *wire.Conn
	reserved atomic.Int64
	warnings rate.Sometimes
	writers  sync.WaitGroup
	ctx      context.Context
	cancel   context.CancelFunc

	routing sync.Mutex // held while a send is taken; guards the next group
	plan    *plan.Plan // nil while sends are held
	held    []heldSend
	refusal error // for what would be held

	mu     sync.Mutex
	inlets map[message.Point]*inlet // those with a writer running
}

// Open returns once the door listens. It holds sends until Release.
func Open(ctx context.Context, dialer wire.Dialer, s *store.Store, flows Flows, log *slog.Logger) (*Door, error) {
	d := &Door{
		store: s, flows: flows, log: log, inlets: map[message.Point]*inlet{},
		warnings: rate.Sometimes{Interval: time.Second},
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	var err error
	d.conn, err = dialer.Connect(ctx, nil,
		wire.Subscription{Subject: message.SendPrefix + ">", Handle: d.send},
		wire.Subscription{Subject: message.PublishPrefix + ">", Handle: d.publish},
		wire.Subscription{Subject: message.MediatedPrefix + ">", Handle: d.mediated})
	if err != nil {
		d.cancel()
		return nil, err
	}
	return d, nil
}

func (d *Door) send(m *wire.Msg) { d.take(string(m.Subject[len(message.SendPrefix):]), m) }

func (d *Door) publish(m *wire.Msg) {
	d.take(strings.Replace(string(m.Subject[len(message.PublishPrefix):]), ".", "/", 1), m)
}

// take runs on the connection's reader, so it never blocks.
func (d *Door) take(address string, m *wire.Msg) {
	d.routing.Lock()
	defer d.routing.Unlock()
	if d.plan == nil {
		d.hold(address, m.SafeReply(), m.Message)
	} else {
		d.route(address, m.SafeReply(), m.Message)
	}
}

func (d *Door) route(address, reply string, m message.Message) {
	if queue, isResult := strings.CutPrefix(address, resultMark); isResult {
		d.routeResult(queue, reply, m)
		return
	}
	target, err := d.plan.Resolve(address)
	if err != nil {
		d.refuse(reply, refusal{notFound, err})
		return
	}
	if e := target.Refusal(m); e.Reason != "" {
		d.refuse(reply, refusal{badRequest, errors.New(e.Detail)})
		return
	}
	msg, id, err := Accept(target.Destination.Name, m, d.plan.Bus.MaxMessage)
	if err != nil {
		d.refuse(reply, classify(err))
		return
	}
	entry, err := d.plan.Arrive(&target, msg)
	if err != nil {
		d.refuse(reply, refusal{badRequest, err})
		return
	}
	if err := d.enqueue(entry.To, store.Send{Msg: entry.Msg, ID: id}, reply); err != nil {
		d.refuse(reply, classify(err))
	}
}

// Accept checks a producer's message, and returns a copy with its Bus-Id and Bus-Time.
func Accept(destination string, m message.Message, maxMessage int) (_ message.Message, id message.ID, err error) {
	if len(m.Body) > maxMessage {
		return m, id, fmt.Errorf("%w: the body is %d bytes, and max_message is %d", errTooLarge, len(m.Body), maxMessage)
	}
	if err := m.CheckDeliverable(); err != nil {
		return m, id, err
	}
	if msgID, _ := m.Header.Lookup(message.HeaderMsgID); len(msgID) > 0 {
		id = message.HashedID(time.Now(), destination, msgID)
	} else {
		id = message.NewID(time.Now())
	}
	header := make(message.Header, 0, message.StampSize+len(m.Header)+len(m.Body))
	if header, err = message.AppendClean(message.Stamp(header, id), m.Header); err != nil {
		return m, id, err
	}
	n := len(header)
	all := append(header, m.Body...)
	return message.Message{Header: all[:n:n], Body: all[n:]}, id, nil
}

// Flush follows the last Hold, and returns once every answer is on its way.
func (d *Door) Flush(ctx context.Context) error { return d.conn.Flush(ctx) }

// Abandon cuts short the writes in progress, for a stop that has run out of time.
func (d *Door) Abandon() { d.cancel() }

// Disconnect follows Flush, once no client is left to be told that the bus is stopping.
func (d *Door) Disconnect() {
	d.cancel()
	d.conn.Close()
}

var (
	errTooLarge = errors.New("the message is too large")
	// ErrStopping refuses the sends that come too late.
	ErrStopping = errors.New("the bus is stopping: send again when it is back")
	errBusy     = fmt.Errorf("the bus is busy: %d MiB of sends already wait for the disk; keep fewer in flight, and send again", Budget>>20)
)
