package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/wire"
)

const (
	ackPrefix  = "$JS.ACK."
	pullPrefix = "$JS.API.CONSUMER.MSG.NEXT."

	exhaustedSubject = "$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.>"

	ack, nak, term, next, working = "+ACK", "-NAK", "+TERM", "+NXT", "+WPI"

	maxTermReason = 200
	termDelay     = 5 * time.Second
)

// ackWatcher passes on what consumers tell JetStream, and keeps the ledgers.
type ackWatcher struct {
	store  *Store
	conn   *wire.Conn
	cancel context.CancelFunc
	repair sync.WaitGroup

	mu      sync.RWMutex
	ledgers map[string]*Ledger // by "stream.consumer"
}

func watchAcks(ctx context.Context, s *Store) (_ *ackWatcher, err error) {
	life, cancel := context.WithCancel(context.Background())
	w := &ackWatcher{store: s, cancel: cancel, ledgers: map[string]*Ledger{}}
	onLoss := func() { w.repair.Go(func() { flow.Persist(life, s.log, &flow.Trouble{}, w.restoreAll) }) }
	w.conn, err = s.server.Dialer().Connect(ctx, onLoss, wire.Subscription{Subject: exhaustedSubject, Handle: w.exhausted})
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
		if !w.store.Serves(q.name) {
			continue
		}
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

func (w *ackWatcher) forget(point message.Point) {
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

// tell sends JetStream an ack of any kind.
func (w *ackWatcher) tell(subject, body string) {
	w.conn.Post(func(b []byte) []byte { return wire.AppendPublish(b, subject, "", []byte(body)) })
}

// applied returns once JetStream has acted on all that it was told about a
// consumer. It does that in order, so the answer to one more ack, about a
// message that does not exist, comes last.
func (w *ackWatcher) applied(ctx context.Context, l *Ledger) error {
	to := l.ackSubject(delivery{deliveries: 1, seq: 1 << 62})
	return w.conn.Request(ctx, func(out *wire.Writer) { out.Publish(to, out.Reply, []byte(working)) }, func(*wire.Msg) bool { return true })
}

func (l *Ledger) ackSubject(d delivery) string {
	return fmt.Sprintf("%s%s.%s.%d.%d.%d.0.0", ackPrefix, l.queue.name, l.Name, d.deliveries, d.seq, d.number)
}

// Pull passes on a client's pull. The messages go to reply.
func (s *Store) Pull(point message.Point, consumer, reply string, request []byte) error {
	return s.pull([]byte(pullPrefix+string(point)+"."+consumer), reply, request, true)
}

func (s *Store) pull(subject []byte, reply string, request []byte, own bool) error {
	key := subject[len(pullPrefix):]
	stream, consumer, _ := bytes.Cut(key, []byte{'.'})
	point := message.Point(stream)
	s.acks.mu.RLock()
	defer s.acks.mu.RUnlock()
	switch {
	case !s.Serves(point):
		s.relay.add(point, subject, reply, request, own)
	case s.acks.ledgers[string(key)] == nil:
		return fmt.Errorf("stream %s has no consumer %.200q", point, consumer)
	default:
		s.acks.pass(subject, reply, request)
	}
	return nil
}

// Ack takes a client's ack of any kind: first into the ledger, and then to JetStream.
func (s *Store) Ack(subject []byte, reply string, body []byte) {
	d, ok := parseAck(subject)
	if !ok || len(subject) > wire.MaxSubject {
		return
	}
	s.acks.mu.RLock()
	defer s.acks.mu.RUnlock()
	if l := s.acks.ledgers[string(d.ledger)]; l != nil && s.Serves(l.queue.name) {
		s.acks.pass(subject, reply, l.hear(d, subject, body))
	} else if stream, _, _ := bytes.Cut(d.ledger, []byte{'.'}); !s.Serves(message.Point(stream)) {
		s.relay.add(message.Point(stream), subject, reply, body, false)
	}
}

// pass uses one connection for all, so that JetStream gets them in order.
func (w *ackWatcher) pass(subject []byte, reply string, body []byte) {
	w.conn.Post(func(b []byte) []byte { return wire.AppendPublish(b, subject, reply, body) })
	w.conn.Pace()
}

// hear returns what JetStream is to be told.
func (l *Ledger) hear(d delivery, subject, body []byte) []byte {
	switch {
	case len(body) == 0, string(body) == ack, string(body) == "+OK", bytes.HasPrefix(body, []byte(next)):
		l.acked(d)
	case bytes.HasPrefix(body, []byte(term)) && l.consumer().MaxDeliveries == 0:
		// JetStream would forget the message, and there is no exception destination for it.
		return l.hear(d, subject, fmt.Appendf(nil, "%s %s", nak, min(termDelay, l.consumer().AckWait)))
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
			l.giveUp(d)
			return []byte(ack)
		} else if len(bytes.TrimSpace(body)) == len(nak) {
			l.naked(d.seq, string(subject))
		} else {
			l.naked(d.seq, "")
		}
	case string(body) == working:
		l.naked(d.seq, "")
	}
	return body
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
		d := delivery{deliveries: event.Deliveries, seq: event.Seq}
		l.giveUp(d)
		w.tell(l.ackSubject(d), ack) // otherwise JetStream keeps its delivery count for good
	}
}

func (l *Ledger) giveUp(d delivery) {
	l.fail(failure{
		Seq: d.seq, Reason: message.ReasonDeliveries, Attempts: d.deliveries,
		Detail: fmt.Sprintf("no consumer acked the message in %d deliveries", d.deliveries),
	})
}
