package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/waypost-bus/waypost/bus/message"
)

// How much a Sender keeps in flight.
const (
	windowCount = 4096
	windowBytes = 32 << 20
)

// ErrNoAnswer means that a send may or may not be stored.
var ErrNoAnswer = errors.New("the bus did not answer, so the message may or may not be stored")

// Ack is the bus's answer to one send.
type Ack struct {
	Tag       int    `json:"-"` // as given to Send
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate"`
	Err       error  `json:"-"`
}

// Sender pipelines sends. Send and Close are for one goroutine.
type Sender struct {
	nc      *nats.Conn
	sub     *nats.Subscription
	inbox   string
	window  *semaphore.Weighted
	pending chan *flight
	done    chan struct{}
	next    int

	mu      sync.Mutex
	flights map[string]*flight // by reply subject
}

type flight struct {
	tag    int
	cost   int64
	answer chan *nats.Msg
}

// NewSender gives acked each answer in the order of the sends, from one
// goroutine. more is false when no other answer is ready yet.
func NewSender(nc *nats.Conn, acked func(ack Ack, more bool)) (_ *Sender, err error) {
	s := &Sender{
		nc: nc, inbox: nc.NewInbox() + ".", window: semaphore.NewWeighted(windowBytes),
		pending: make(chan *flight, windowCount), done: make(chan struct{}), flights: map[string]*flight{},
	}
	if s.sub, err = nc.Subscribe(s.inbox+"*", s.answered); err != nil {
		return nil, err
	}
	go s.collect(acked)
	return s, nil
}

func (s *Sender) answered(m *nats.Msg) {
	s.mu.Lock()
	f := s.flights[m.Subject]
	delete(s.flights, m.Subject)
	s.mu.Unlock()
	if f != nil {
		f.answer <- m
	}
}

// Send returns once the message is on its way; m may then be reused.
func (s *Sender) Send(ctx context.Context, to message.Address, m message.Message, tag int) error {
	if limit := s.nc.MaxPayload(); int64(m.Size()) > limit {
		return fmt.Errorf("the message is too large: it is %d bytes, more than any max_message allows", m.Size())
	}
	f := &flight{tag: tag, cost: int64(min(m.Size(), windowBytes)), answer: make(chan *nats.Msg, 1)}
	if err := s.window.Acquire(ctx, f.cost); err != nil {
		return err
	}
	s.next++
	out := &nats.Msg{Subject: to.Subject(), Reply: s.inbox + strconv.Itoa(s.next), Data: m.Body}
	if len(m.Header) > 0 {
		out.Header = m.Header.Map()
	}
	s.mu.Lock()
	s.flights[out.Reply] = f
	s.mu.Unlock()
	if err := s.nc.PublishMsg(out); err != nil {
		s.window.Release(f.cost)
		return err
	}
	s.pending <- f
	return nil
}

func (s *Sender) collect(acked func(Ack, bool)) {
	defer close(s.done)
	closed := s.nc.StatusChanged(nats.CLOSED)
	defer s.nc.RemoveStatusListener(closed)
	timer := time.NewTimer(answerTimeout)
	defer timer.Stop()
	lost := s.nc.IsClosed()
	for f := range s.pending {
		ack := Ack{Err: ErrNoAnswer}
		if len(f.answer) > 0 {
			ack = parseAck(<-f.answer)
		} else if !lost {
			timer.Reset(answerTimeout)
			select {
			case m := <-f.answer:
				ack = parseAck(m)
			case <-closed:
				lost = true
			case <-timer.C:
				lost = true
			}
		}
		s.window.Release(f.cost)
		ack.Tag = f.tag
		acked(ack, len(s.pending) > 0)
	}
}

func parseAck(m *nats.Msg) Ack {
	var body struct {
		Ack
		Error *jetstream.APIError `json:"error"`
	}
	switch {
	case len(m.Data) == 0 || json.Unmarshal(m.Data, &body) != nil:
		body.Err = errors.New("the NATS server is not a Waypost bus")
	case body.Error != nil:
		body.Err = errors.New(body.Error.Description)
	}
	return body.Ack
}

// Close waits for every answer.
func (s *Sender) Close() {
	close(s.pending)
	<-s.done
	_ = s.sub.Unsubscribe() // fails only if the connection has gone
}
