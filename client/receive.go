package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
)

const (
	// Pulls start small and grow while the taker keeps up, so that a slow one
	// does not hold messages past ack_wait.
	firstPull, largestPull = 1, 4096
	quickTake              = 100 * time.Millisecond
	pullBytes              = 32 << 20
	longestPoll            = 2 * time.Second
)

// Forever is the Wait that never runs out.
const Forever = time.Duration(1<<63 - 1)

// Receive says what to take.
type Receive struct {
	Address string
	Limit   int           // stop after this many; 0 is no limit
	Wait    time.Duration // stop after this long without a message
}

// Run gives take each group of messages, and acks the group when take returns
// nil. It returns how many it acked. It never pulls more than Limit.
func (r Receive) Run(ctx context.Context, nc *nats.Conn, take func([]message.Message) error) (taken int, err error) {
	p := puller{nc: nc}
	if p.subject, err = r.resolve(ctx, nc); err != nil {
		return 0, err
	}
	defer func() {
		if nc.IsConnected() {
			err = errors.Join(err, nc.FlushTimeout(answerTimeout))
		}
	}()
	for size, quietSince := firstPull, time.Now(); ctx.Err() == nil && (r.Limit == 0 || taken < r.Limit); {
		if r.Limit > 0 {
			size = min(size, r.Limit-taken)
		}
		msgs, err := p.pull(ctx, size, 0)
		left := r.Wait - time.Since(quietSince)
		if err == nil && len(msgs) == 0 && left >= time.Millisecond {
			msgs, err = p.pull(ctx, 1, min(left, longestPoll))
		}
		if len(msgs) == 0 {
			if err != nil || left < time.Millisecond {
				return taken, err
			}
			continue
		}
		started := time.Now()
		if err := hand(msgs, take); err != nil {
			return taken, err
		}
		if taken, quietSince = taken+len(msgs), time.Now(); time.Since(started) < quickTake {
			size = min(2*size, largestPull)
		} else {
			size = firstPull
		}
	}
	return taken, nil
}

func (r Receive) resolve(ctx context.Context, nc *nats.Conn) (subject string, err error) {
	if _, err := message.ParseAddress(r.Address); err != nil {
		return "", err
	}
	status, err := admin.GetStatus.Call(ctx, nc, r.Address)
	if err != nil {
		return "", err
	}
	for _, p := range status.Destinations[0].Points {
		if p.Consumer == message.Receiver {
			return "$JS.API.CONSUMER.MSG.NEXT." + p.Stream + "." + p.Consumer, nil
		}
	}
	return "", fmt.Errorf("%q has no queue point to receive from", r.Address)
}

func hand(msgs []*nats.Msg, take func([]message.Message) error) error {
	group := make([]message.Message, len(msgs))
	var err error
	for i, m := range msgs {
		header, headerErr := message.HeaderOf(m.Header)
		group[i], err = message.Message{Header: header, Body: m.Data}.Stored(), errors.Join(err, headerErr)
	}
	if err == nil {
		err = take(group)
	}
	answer := []byte("+ACK")
	if err != nil {
		answer = []byte("-NAK")
	}
	for _, m := range msgs {
		if ackErr := m.Respond(answer); ackErr != nil {
			return errors.Join(err, ackErr)
		}
	}
	return err
}

type puller struct {
	nc      *nats.Conn
	subject string
}

// pull takes up to n messages: those that are there, or with wait, the first to come.
func (p puller) pull(ctx context.Context, n int, wait time.Duration) (msgs []*nats.Msg, err error) {
	sub, err := p.nc.SubscribeSync(p.nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"no_wait":%t,"expires":%d}`, n, pullBytes, wait == 0, wait)
	if err := p.nc.PublishRequest(p.subject, sub.Subject, request); err != nil {
		return nil, err
	}
	// A pull that does not wait is always read to its end, so that an interrupt strands nothing.
	if wait == 0 {
		ctx = context.WithoutCancel(ctx)
	}
	deadline, cancel := context.WithTimeout(ctx, wait+longestPoll)
	defer cancel()
	for len(msgs) < n {
		m, err := sub.NextMsgWithContext(deadline)
		switch {
		case deadline.Err() != nil && m == nil:
			return msgs, nil
		case err != nil:
			return msgs, fmt.Errorf("receive: %w", err)
		case m.Reply == "": // a status ends the pull
			if m.Header.Get("Status") == "409" && len(msgs) == 0 {
				time.Sleep(quickTake) // the bus is stopping, or clients hold all that they may
			}
			return msgs, nil
		}
		msgs = append(msgs, m)
	}
	return msgs, nil
}
