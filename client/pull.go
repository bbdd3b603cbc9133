package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

var errSilent = errors.New("the bus does not answer pulls")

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
	for asked := n; len(msgs) < n; {
		m, err := sub.NextMsgWithContext(deadline)
		switch {
		case deadline.Err() != nil && len(msgs) == 0 && m == nil && ctx.Err() == nil:
			return nil, errSilent
		case deadline.Err() != nil && m == nil:
			return msgs, nil
		case err != nil:
			return msgs, fmt.Errorf("receive: %w", err)
		case m.Reply == "" && m.Header.Get("Status") == "403":
			return msgs, errors.New(m.Header.Get("Description"))
		case m.Reply == "": // a status ends the pull
			// A replicated consumer's status may overtake the last messages.
			if unsent, err := strconv.Atoi(m.Header.Get("Nats-Pending-Messages")); err == nil && len(msgs) < asked-unsent {
				n = asked - unsent
				continue
			} else if m.Header.Get("Status") == "409" && len(msgs) == 0 {
				time.Sleep(quickTake) // the bus is stopping, or clients hold all that they may
			}
			return msgs, nil
		}
		msgs = append(msgs, m)
	}
	return msgs, nil
}
