package client

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/selector"
)

// Tail says which messages to watch.
type Tail struct {
	admin.Selection
	Limit int
	// Say is told when the watch has begun, and of messages that were missed.
	Say func(string)
}

// Run gives take the messages that come from now on, until Limit or until ctx is done.
func (t Tail) Run(ctx context.Context, nc *nats.Conn, take func([]message.Message) error) error {
	name, _, _ := strings.Cut(t.Destination, "/")
	status, err := admin.GetStatus.Call(ctx, nc, name)
	if err != nil {
		return err
	}
	if !status.Admin { // or a topic space would be the exception
		return fmt.Errorf("user %q may not do that: it needs admin = true", status.User)
	}
	// A publication that no durable subscription wants is never stored.
	if kind, ok := message.ParsePointKind(t.Point); isSpace(status.Destinations[0]) && (t.Point == "" || ok && kind != message.MediationPoint && kind != message.Journal) {
		return t.listen(ctx, nc, take)
	}
	req := admin.BrowseRequest{Selection: t.Selection}
	for first := true; t.Limit > 0; first = false {
		req.Count = t.Limit
		page, err := admin.Tail.Call(ctx, nc, req)
		if err != nil {
			return unlessDone(ctx, err)
		}
		if req.After = page.Next; first {
			t.Say("watching " + t.Destination)
		} else if page.Seen > 0 {
			t.Say(fmt.Sprintf("missed %d, which were gone before they could be shown", page.Seen))
		}
		group := make([]message.Message, len(page.Messages))
		for i, m := range page.Messages {
			group[i] = message.Message{Header: m.Header, Body: m.Body}
		}
		if err := take(group); err != nil {
			return err
		}
		t.Limit -= len(group)
	}
	return nil
}

func unlessDone(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

func (t Tail) listen(ctx context.Context, nc *nats.Conn, take func([]message.Message) error) error {
	match, err := selector.Compile(t.Selector)
	if err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	r := Receive{Address: t.Destination, Wait: Forever, listening: func() { t.Say("watching " + t.Destination) }}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	_, err = r.Run(ctx, nc, func(group []message.Message) error {
		if t.Limit == 0 || !match.Matches(group[0].Header) {
			return nil
		}
		if t.Limit--; t.Limit == 0 {
			stop()
		}
		return take(group)
	})
	return err
}
