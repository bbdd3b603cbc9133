package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/message"
)

const (
	// ProgressHeader in a request makes it hear a Progress now and then, with the same header.
	ProgressHeader = "Bus-Progress"
	progressEvery  = 250 * time.Millisecond
	// silence is how long a caller waits with no sign from the bus.
	silence = 30 * time.Second
)

// Progress is how far a long operation has come. Total is 0 if that is not known.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

type meter struct{ done, total atomic.Int64 }

type meterKey struct{}

func meterOf(ctx context.Context) *meter {
	if m, ok := ctx.Value(meterKey{}).(*meter); ok {
		return m
	}
	return &meter{}
}

func (m *meter) report(done <-chan struct{}, to func(Progress)) {
	tick := time.NewTicker(progressEvery)
	defer tick.Stop()
	for {
		select {
		case <-done:
			return
		case <-tick.C:
			to(Progress{m.done.Load(), m.total.Load()})
		}
	}
}

// Call asks the bus that nc is connected to.
func (op Operation[Request, Response]) Call(ctx context.Context, nc *nats.Conn, req Request) (Response, error) {
	return op.Follow(ctx, nc, req, func(Progress) {})
}

// Follow is Call for an operation that reports its progress.
func (op Operation[Request, Response]) Follow(ctx context.Context, nc *nats.Conn, req Request, progress func(Progress)) (Response, error) {
	var out answer[Response]
	body, err := json.Marshal(req)
	if err == nil {
		body, err = exchange(ctx, nc, message.AdminPrefix+string(op), body, progress)
	}
	if err == nil {
		err = json.Unmarshal(body, &out)
	}
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		err = fmt.Errorf("the NATS server at %s is not a Waypost bus", nc.ConnectedUrlRedacted())
	case err != nil && ctx.Err() == nil:
		err = fmt.Errorf("the bus did not answer, so it may or may not have done this: %w", err)
	case out.Error != "":
		err = errors.New(out.Error)
	}
	return out.Result, err
}

func exchange(ctx context.Context, nc *nats.Conn, subject string, body []byte, progress func(Progress)) ([]byte, error) {
	sub, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }()
	if err := nc.PublishMsg(&nats.Msg{Subject: subject, Reply: sub.Subject, Header: nats.Header{ProgressHeader: {"1"}}, Data: body}); err != nil {
		return nil, err
	}
	for {
		waiting, cancel := context.WithTimeout(ctx, silence)
		m, err := sub.NextMsgWithContext(waiting)
		if cancel(); err != nil {
			return nil, err
		}
		var p Progress
		if m.Header.Get(ProgressHeader) == "" || json.Unmarshal(m.Data, &p) != nil {
			return m.Data, nil
		}
		progress(p)
	}
}
