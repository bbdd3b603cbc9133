package store

import (
	"bytes"
	"context"
	"time"

	"github.com/waypost-bus/waypost/bus/message"
)

// maxFailures is how many failed messages may wait for a full exception
// destination before their consumer gets no more.
const maxFailures = 2000

// Failures is the flow.Source of the messages that one consumer failed.
type Failures struct {
	ledger *Ledger
	route  func(message.Message, message.Exception) message.Entry
}

// Failures returns the ledger's failed messages, each as route makes it.
func (l *Ledger) Failures(route func(message.Message, message.Exception) message.Entry) *Failures {
	return &Failures{ledger: l, route: route}
}

// ID implements flow.Source.
func (f *Failures) ID() message.SourceID {
	l := f.ledger
	return message.SourceID{Name: string(l.queue.name) + "/" + l.Name, Epoch: l.epoch}
}

// Read implements flow.Source.
func (f *Failures) Read(ctx context.Context, after message.Position, maxBytes int) (entries []message.Entry, err error) {
	l, q := f.ledger, f.ledger.queue
	var failures []failure
	err = l.failed.Until(ctx, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		failures = failuresAfter(l.failures, after)
		return len(failures) > 0
	})
	if err != nil {
		return nil, err
	}
	// Failures are numbered as they happen, so the numbers must outlive a crash
	// before any target's cursor depends on them.
	if err := q.checkpoint(ctx, false); err != nil {
		return nil, err
	}
	for _, failed := range failures[:min(len(failures), GroupCount)] {
		var msg message.Message
		seq, err := q.fetch(ctx, failed.Seq, 1, 1, func(m stored) error {
			msg = message.Message{Header: m.Stored().Header, Body: bytes.Clone(m.Body)}
			return nil
		})
		if err == nil && seq != failed.Seq {
			err = damaged("message %d of %s is missing", failed.Seq, q.name)
		}
		if err != nil {
			return nil, err
		}
		e := message.Exception{Reason: failed.Reason, Detail: failed.Detail, Point: q.name, Attempts: failed.Attempts, Time: failed.Time}
		if q.isSpace() {
			e.Subscription = message.PlainName(l.Name)
		}
		entry := f.route(msg, e)
		entry.Pos = message.Position{Seq: failed.Seq, Index: failed.Index}
		entries = append(entries, entry)
		if maxBytes -= msg.Size(); maxBytes <= 0 {
			break
		}
	}
	return entries, nil
}

func failuresAfter(failures []failure, pos message.Position) []failure {
	for len(failures) > 0 && failures[0].Index <= pos.Index {
		failures = failures[1:]
	}
	return failures
}

// Release implements flow.Source.
func (f *Failures) Release(through message.Position) {
	l := f.ledger
	l.mu.Lock()
	before := len(l.failures)
	l.failures = failuresAfter(l.failures, through)
	moved := len(l.failures) < before
	l.mu.Unlock()
	if moved {
		l.queue.touch()
		l.queue.changed.Notify()
	}
}

// Pause stops or resumes deliveries, until the bus stops.
func (l *Ledger) Pause(ctx context.Context, paused bool) error {
	l.mu.Lock()
	l.held = paused
	l.mu.Unlock()
	return l.throttle(ctx)
}

// throttle pauses the consumer while its failures pile up, receiving is not
// allowed, or messages are being taken from it.
func (l *Ledger) throttle(ctx context.Context) error {
	l.pausing.Lock()
	defer l.pausing.Unlock()
	l.mu.Lock()
	pause, started := l.spec.Paused || l.held || len(l.failures) >= maxFailures || l.claimed != nil, l.started
	l.mu.Unlock()
	if pause == l.paused || !started {
		return nil
	}
	until := time.Time{}
	if pause {
		until = time.Now().AddDate(100, 0, 0)
	}
	if _, err := l.queue.api.PauseConsumer(ctx, l.Name, until); err != nil {
		return err
	}
	l.paused = pause
	return nil
}

// Jammed reports whether no message can leave but by the exception destination.
func (l *Ledger) Jammed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.failures) >= maxFailures || len(l.failures) > 0 && l.count == 0
}
