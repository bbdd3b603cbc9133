package store

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/wire"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// An atomic batch costs about five syncs and writes everything twice, so a few
// messages, or large ones, are cheaper one by one.
const (
	smallestBatch  = 4
	largestBatched = 128 << 10 // bytes a message, on average
)

// Queue is a point that clients read: one JetStream message for each message.
// The stream keeps what is acked, which spares an fsync for each ack; the
// ledger knows what is done, and that is purged now and then.
type Queue struct {
	point
	ledger *Ledger

	// Guarded by writing.
	entered uint64 // the last sequence that the ledger knows of
	run     string // the source of the last message; "" is the front door
	batches uint64
	keeps   bool // failed messages stay here, so acks must be held
	held    bool
}

func (q *Queue) subject() string { return "bus.queue." + q.name.Destination() }

func (q *Queue) streamConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{Subjects: []string{q.subject()}, AllowAtomicPublish: true}
}

func (q *Queue) load(cp *checkpoint) (_ uint64, err error) {
	q.entered, q.run = cp.Last, cp.Run
	q.ledger, err = newLedger(q, message.Receiver, cp.Ledgers[message.Receiver], cp.Clean)
	return cp.Last + 1, err
}

func (q *Queue) save(cp *checkpoint) error {
	state, err := q.ledger.state()
	cp.Run, cp.Ledgers = q.run, map[string]*ledgerState{message.Receiver: state}
	return err
}

func (q *Queue) configure(ctx context.Context, spec plan.Point) error {
	q.writing.Lock()
	q.keeps = spec.Consumers[0].MaxDeliveries == 0
	err := q.hold(q.Depth() > 0)
	q.writing.Unlock()
	if err != nil {
		return err
	}
	if err := q.ledger.configure(ctx, spec.Consumers[0]); err != nil {
		return fmt.Errorf("%s: %w", q.name.Describe(), err)
	}
	return q.point.configure(ctx, spec)
}

// hold needs writing held.
func (q *Queue) hold(hasMessages bool) (err error) {
	if want := q.keeps && hasMessages; want != q.held {
		err = q.store.acks.hold(q.name, want)
		q.held = want && err == nil
	}
	return err
}

// Ledgers returns a ledger for each consumer.
func (q *Queue) Ledgers() []*Ledger { return []*Ledger{q.ledger} }

func (q *Queue) sources() []flow.Source { return []flow.Source{q.ledger.Failures(nil)} }

// Depth implements Point.
func (q *Queue) Depth() int { return q.ledger.Depth() }

func (q *Queue) room(bool) int { return q.Limit() - q.Depth() }

// enter tells the ledger of messages. It comes before their write, because a
// consumer's ack can come before the write's.
func (q *Queue) enter(first, last uint64) {
	if first = max(first, q.entered+1); first <= last {
		q.ledger.enter(first, last)
		q.entered = last
	}
}

func (q *Queue) rescanned() {
	if q.entered > q.last {
		q.ledger.withdraw(q.last + 1)
	}
	q.entered = q.last
}

// replay finds a message's source position. Only the first of a run in a batch
// names it; each later one is the next entry of the same record.
func (q *Queue) replay(m stored) error {
	q.enter(m.seq, m.seq)
	inBatch, _ := m.Header.Lookup(headerBatchSequence)
	if text, ok := m.Header.Lookup(message.HeaderSource); ok {
		var from message.SourceID
		var pos message.Position
		if _, err := fmt.Sscan(string(text), &from.Name, &from.Epoch, &pos.Seq, &pos.Index); err != nil {
			return damaged("message %d has a bad %s", m.seq, message.HeaderSource)
		}
		q.run = from.Name
		q.advance(from, pos)
	} else if c := q.cursors[q.run]; q.run != "" && wire.Number(inBatch) > 1 {
		c.Index++
		q.cursors[q.run] = c
	} else {
		q.run = ""
		q.rememberSend(m.Message, m.seq)
	}
	return nil
}

func (q *Queue) write(ctx context.Context, from message.SourceID, entries []message.Entry) ([]uint64, error) {
	if err := q.hold(true); err != nil {
		return nil, err
	}
	numbers, size := make([]uint64, len(entries)), 0
	for i := range entries {
		numbers[i] = q.last + 1 + uint64(i)
		size += entries[i].Msg.Size()
	}
	acks, batch := len(entries), ""
	if len(entries) >= smallestBatch && size/len(entries) <= largestBatched {
		q.batches++
		acks, batch = 2, strconv.FormatUint(q.batches, 36)
	}
	q.enter(q.last+1, q.last+uint64(len(entries)))
	err := q.publish(ctx, acks, func(w *wire.Writer) { q.send(w, batch, from, entries) })
	if err != nil {
		return nil, err
	}
	q.last, q.run = q.entered, from.Name
	q.untrimmed.Add(int64(size))
	return numbers, nil
}

// send publishes one write. Outside a batch each expects the
// one before it, so that what is stored is a prefix either way.
func (q *Queue) send(w *wire.Writer, batch string, from message.SourceID, entries []message.Entry) {
	subject, last := q.subject(), len(entries)-1
	var h message.Header
	for i := range entries {
		e, alone := &entries[i], batch == "" || i == 0
		h = h[:0]
		if from.Name != "" && (alone || e.Pos != message.Position{Seq: entries[i-1].Pos.Seq, Index: entries[i-1].Pos.Index + 1}) {
			h = appendSource(h, from, e.Pos)
		}
		if alone {
			h = appendNumber(h, headerExpected, q.last+uint64(i))
		}
		if batch != "" {
			h = appendNumber(abi.Append(h, headerBatchID, batch), headerBatchSequence, uint64(i+1))
			if i == last {
				h = abi.Append(h, headerBatchCommit, "1")
			}
		}
		replyTo := ""
		if alone || i == last {
			replyTo = w.Reply
		}
		w.Publish(subject, replyTo, e.Msg.Body, e.Msg.Header, h)
	}
}

func appendSource(h message.Header, from message.SourceID, pos message.Position) message.Header {
	h = append(append(h, message.HeaderSource+": "...), from.Name...)
	for _, n := range [...]uint64{from.Epoch, pos.Seq, pos.Index} {
		h = strconv.AppendUint(append(h, ' '), n, 10)
	}
	return append(h, '\r', '\n')
}
