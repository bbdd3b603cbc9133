package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/message"
)

// Request says where a request goes, and where its reply comes.
type Request struct {
	To      message.Address
	ReplyTo string // a queue or space/topic; the default is a new temporary queue
	Wait    time.Duration
}

// Run sends m, and gives take the reply. A reply on a queue is acked when take returns nil.
func (r Request) Run(ctx context.Context, nc *nats.Conn, m message.Message, take func([]message.Message) error) error {
	replyTo := message.Address{Name: message.Temporary, Topic: rand.Text()}
	var from *gatherer
	live := replyTo.Live()
	var err error
	if r.ReplyTo == r.To.String() {
		return errors.New("the request would be taken for its own reply: give another address to reply to")
	}
	if r.ReplyTo != "" {
		if replyTo, err = message.ParseAddress(r.ReplyTo); err == nil {
			from, live, err = Receive{Address: r.ReplyTo}.resolve(ctx, nc)
		}
	}
	var sub *nats.Subscription
	if err == nil && live != "" {
		sub, err = nc.SubscribeSync(live)
	}
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()

	m.Header = m.Header.With(message.HeaderReplyTo, replyTo.String())
	id, err := sendOne(ctx, nc, r.To, m)
	if err != nil {
		return err
	}
	// The request itself may come back, forwarded by a handler. And nothing else comes to a temporary queue.
	own := m.Header.Get(message.HeaderCorrelation)
	answers := func(get func(name string) string) bool {
		correlation := get(message.HeaderCorrelation)
		return r.ReplyTo == "" || correlation == id || own != "" && correlation == own || get(message.HeaderID) == id
	}
	waiting, cancel := context.WithTimeout(ctx, r.Wait)
	defer cancel()
	var found bool
	if live != "" {
		found, err = hearReply(waiting, sub, answers, take)
	} else {
		found, err = pullReply(waiting, from, answers, take)
	}
	if err = cmp.Or(err, ctx.Err()); err == nil && !found {
		err = fmt.Errorf("no reply to request %s within %s", id, r.Wait)
	}
	return err
}

func sendOne(ctx context.Context, nc *nats.Conn, to message.Address, m message.Message) (id string, err error) {
	var ack Ack
	sender, err := NewSender(nc, func(a Ack, _ bool) { ack = a })
	if err != nil {
		return "", err
	}
	err = sender.Send(ctx, to, m, 0)
	sender.Close()
	return ack.ID, cmp.Or(err, ack.Err)
}

type replyTest func(get func(name string) string) bool

func hearReply(ctx context.Context, sub *nats.Subscription, answers replyTest, take func([]message.Message) error) (bool, error) {
	for {
		group, err := next(ctx, sub, Forever)
		if err != nil || group == nil {
			return false, err
		}
		if answers(group[0].Header.Get) {
			return true, take(group)
		}
	}
}

// pullReply holds the replies to other requests until the end, so that each costs one delivery.
func pullReply(ctx context.Context, from *gatherer, answers replyTest, take func([]message.Message) error) (found bool, err error) {
	var others []*nats.Msg
	defer func() {
		for _, m := range others {
			err = cmp.Or(err, m.Nak())
		}
		err = cmp.Or(err, from.nc.FlushTimeout(answerTimeout))
	}()
	for deadline, _ := ctx.Deadline(); ctx.Err() == nil; {
		msgs, err := from.pull(ctx, 1, max(time.Millisecond, min(time.Until(deadline), longestPoll)))
		if err != nil {
			return false, err
		}
		if len(msgs) > 0 && answers(msgs[0].Header.Get) {
			return true, hand(msgs, take)
		}
		others = append(others, msgs...)
	}
	if len(others) > 0 {
		return false, fmt.Errorf("no reply came in time, and the queue holds %d other messages, which on an ordered queue would keep it back", len(others))
	}
	return false, nil
}
