// Package admin holds the operations on a running bus, and carries them over
// NATS requests between the command line and the bus.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/wire"
)

const (
	prefix  = "bus.admin."
	timeout = 30 * time.Second
)

// Operation is one request that a bus answers.
type Operation[Request, Response any] string

type envelope[Response any] struct {
	Result Response `json:"result"`
	Error  string   `json:"error,omitempty"`
}

// Serve answers the operation on nc until that closes.
func (op Operation[Request, Response]) Serve(nc *nats.Conn, do func(context.Context, Request) (Response, error)) error {
	_, err := nc.Subscribe(prefix+string(op), func(m *nats.Msg) {
		if m.Reply == "" || !wire.MayAnswer(m.Reply) {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		var req Request
		var out envelope[Response]
		var err error
		if len(m.Data) > 0 {
			err = json.Unmarshal(m.Data, &req)
		}
		if err == nil {
			out.Result, err = do(ctx, req)
		}
		if err != nil {
			out.Error = err.Error()
		}
		body, _ := json.Marshal(out)
		_ = m.Respond(body) // the asker times out
	})
	return errors.Join(err, nc.Flush())
}

// Call asks the bus that nc is connected to.
func (op Operation[Request, Response]) Call(ctx context.Context, nc *nats.Conn, req Request) (Response, error) {
	var out envelope[Response]
	body, err := json.Marshal(req)
	if err != nil {
		return out.Result, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	m, err := nc.RequestWithContext(ctx, prefix+string(op), body)
	if errors.Is(err, nats.ErrNoResponders) {
		return out.Result, fmt.Errorf("the NATS server at %s is not a Waypost bus", nc.ConnectedUrlRedacted())
	} else if err != nil {
		return out.Result, fmt.Errorf("%s: %w", string(op), err)
	}
	if err := json.Unmarshal(m.Data, &out); err != nil {
		return out.Result, fmt.Errorf("%s: %w", string(op), err)
	}
	if out.Error != "" {
		return out.Result, errors.New(out.Error)
	}
	return out.Result, nil
}
