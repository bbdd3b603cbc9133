package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/wire"
)

const (
	ackPrefix = "$JS.ACK."
	// JetStream forgets a terminated message at once. Where there is no exception
	// destination that must not happen, so such a consumer's acks are mapped to
	// heldPrefix, where only the bus hears them, and passed on through passPrefix.
	heldPrefix = "_WP_HELD.ACK."
	passPrefix = wire.Private + "ACK."

	exhaustedSubject = "$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.>"

	ack, nak, term, next, working = "+ACK", "-NAK", "+TERM", "+NXT", "+WPI"

	maxTermReason = 200
	termDelay     = 5 * time.Second
)

// ackWatcher hears what consumers tell JetStream, and keeps the ledgers.
type ackWatcher struct {
	store  *Store
	conn   *wire.Conn
	cancel context.CancelFunc
	repair sync.WaitGroup

	mapPass func() error
	passing atomic.Bool

	mu      sync.RWMutex
	ledgers map[string]*Ledger // by "stream.consumer"
}

func watchAcks(ctx context.Context, s *Store) (_ *ackWatcher, err error) {
	life, cancel := context.WithCancel(context.Background())
	w := &ackWatcher{store: s, cancel: cancel, ledgers: map[string]*Ledger{}}
	w.mapPass = sync.OnceValue(func() error { return s.server.Map(passPrefix+">", ackPrefix+">") })
	onLoss := func() { w.repair.Go(func() { flow.Persist(life, s.log, &flow.Trouble{}, w.restoreAll) }) }
	w.conn, err = s.server.Dialer().Connect(ctx, onLoss,
		wire.Subscription{Subject: ackPrefix + ">", Handle: w.heard},
		wire.Subscription{Subject: heldPrefix + ">", Handle: w.held},
		wire.Subscription{Subject: exhaustedSubject, Handle: w.exhausted})
	if err != nil {
		cancel()
		return nil, err
	}
	return w, nil
}

func (w *ackWatcher) close() {
	w.cancel()
	w.conn.Close()
	w.repair.Wait()
}

// restoreAll follows a lost connection, which is a crash as far as ledgers know.
func (w *ackWatcher) restoreAll(ctx context.Context) error {
	for _, q := range w.store.queues() {
		for _, l := range q.Ledgers() {
			info, err := l.info(ctx)
			if err == nil {
				err = l.restore(ctx, info, false)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *ackWatcher) watch(l *Ledger) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ledgers[string(l.queue.name)+"."+l.Name] = l
}

// hold starts or ends holding a point's acks. The server tries every mapping on
// every message, so a point is held only from when it first has a message.
func (w *ackWatcher) hold(point message.Point, on bool) error {
	from := ackPrefix + string(point) + ".>"
	if !on {
		return w.store.server.Map(from, "")
	}
	if err := w.mapPass(); err != nil {
		return err
	}
	w.passing.Store(true)
	return w.store.server.Map(from, heldPrefix+string(point)+".>")
}

func (w *ackWatcher) forget(point message.Point) {
	_ = w.hold(point, false) // cannot fail
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.ledgers, func(_ string, l *Ledger) bool { return l.queue.name == point })
}

func (w *ackWatcher) unwatch(l *Ledger) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.ledgers, string(l.queue.name)+"."+l.Name)
}

func (w *ackWatcher) ledger(key []byte) *Ledger {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.ledgers[string(key)]
}

// delivery is what an ack subject says:
// $JS.ACK.<stream>.<consumer>.<deliveries>.<sequence>.<number>.<stored>.<pending>.
type delivery struct {
	ledger     []byte
	deliveries int
	seq        uint64
	number     uint64 // counts the consumer's deliveries
	stored     int64  // in Unix nanoseconds
}

func parseAck(subject []byte) (d delivery, ok bool) {
	var dots [8]int
	n := 0
	for i, c := range subject {
		if c == '.' {
			if n == len(dots) {
				return d, false
			}
			dots[n] = i
			n++
		}
	}
	if n != len(dots) {
		return d, false
	}
	return delivery{
		ledger:     subject[dots[1]+1 : dots[3]],
		deliveries: int(wire.Number(subject[dots[3]+1 : dots[4]])),
		seq:        wire.Number(subject[dots[4]+1 : dots[5]]),
		number:     wire.Number(subject[dots[5]+1 : dots[6]]),
		stored:     int64(wire.Number(subject[dots[6]+1 : dots[7]])),
	}, true
}

// route returns where the bus sends an ack. subject is an ack subject with any of the prefixes.
func (w *ackWatcher) route(subject string) string {
	_, rest, _ := strings.Cut(subject, ".ACK.")
	if w.passing.Load() {
		return passPrefix + rest
	}
	return ackPrefix + rest
}

// tell sends JetStream an ack of any kind.
func (w *ackWatcher) tell(subject, reply, body string) {
	to := w.route(subject)
	w.conn.Post(func(b []byte) []byte { return wire.AppendPublish(b, to, reply, []byte(body)) })
}

// applied returns once JetStream has acted on all that it was told about a
// consumer. It does that in order, so the answer to one more ack, about a
// message that does not exist, comes last.
func (w *ackWatcher) applied(ctx context.Context, l *Ledger) error {
	to := w.route(l.ackSubject(delivery{deliveries: 1, seq: 1 << 62}))
	return w.conn.Request(ctx, func(out *wire.Writer) { out.Publish(to, out.Reply, []byte(working)) }, func(*wire.Msg) bool { return true })
}

func (l *Ledger) ackSubject(d delivery) string {
	return fmt.Sprintf("%s%s.%s.%d.%d.%d.0.0", ackPrefix, l.queue.name, l.Name, d.deliveries, d.seq, d.number)
}

func (w *ackWatcher) heard(m *wire.Msg) {
	d, ok := parseAck(m.Subject)
	l := w.ledger(d.ledger)
	if !ok || l == nil {
		return
	}
	switch body := m.Body; {
	case len(body) == 0, string(body) == ack, string(body) == "+OK", bytes.HasPrefix(body, []byte(next)):
		l.acked(d)
	case bytes.HasPrefix(body, []byte(term)):
		detail := "a consumer terminated the message"
		if reason := bytes.TrimSpace(body[len(term):]); len(reason) > 0 {
			detail += ": " + string(reason[:min(len(reason), maxTermReason)])
		}
		l.fail(failure{Seq: d.seq, Reason: message.ReasonTerminated, Detail: detail, Attempts: d.deliveries})
	case bytes.HasPrefix(body, []byte(nak)):
		l.Naked.Add(1)
		if most := l.consumer().MaxDeliveries; most > 0 && d.deliveries >= most {
			// JetStream would notice only when a client next pulls.
			w.giveUp(l, d)
		} else if len(bytes.TrimSpace(body)) == len(nak) {
			l.naked(d.seq, string(m.Subject))
		} else {
			l.naked(d.seq, "")
		}
	case string(body) == working:
		l.naked(d.seq, "")
	}
}

func (w *ackWatcher) held(m *wire.Msg) {
	d, ok := parseAck(m.Subject)
	l := w.ledger(d.ledger)
	if !ok || l == nil {
		return
	}
	if bytes.HasPrefix(m.Body, []byte(term)) {
		m.Body = fmt.Appendf(nil, "%s %s", nak, min(termDelay, l.consumer().AckWait))
	}
	w.heard(m)
	w.tell(string(m.Subject), m.SafeReply(), string(m.Body))
}

func (w *ackWatcher) exhausted(m *wire.Msg) {
	var event struct {
		Stream     string `json:"stream"`
		Consumer   string `json:"consumer"`
		Seq        uint64 `json:"stream_seq"`
		Deliveries int    `json:"deliveries"`
	}
	if json.Unmarshal(m.Body, &event) != nil {
		return
	}
	if l := w.ledger([]byte(event.Stream + "." + event.Consumer)); l != nil {
		w.giveUp(l, delivery{deliveries: event.Deliveries, seq: event.Seq})
	}
}

func (w *ackWatcher) giveUp(l *Ledger, d delivery) {
	l.fail(failure{
		Seq: d.seq, Reason: message.ReasonDeliveries, Attempts: d.deliveries,
		Detail: fmt.Sprintf("no consumer acked the message in %d deliveries", d.deliveries),
	})
	// Otherwise JetStream keeps its delivery count for good.
	w.tell(l.ackSubject(d), "", ack)
}
