package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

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
	return t.watch(ctx, nc, t.members(status.Destinations[0]), take)
}

// members has one for each point to watch.
func (t Tail) members(d admin.Destination) (names []string) {
	for _, p := range d.Points {
		if remote := message.RemotePoint.String(); t.Point != remote && p.Partition != "" {
			names = append(names, p.Partition)
		} else if t.Point == remote && p.Kind == remote {
			names = append(names, p.Member)
		}
	}
	if t.Member != "" || len(names) == 0 {
		return []string{t.Member}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (t Tail) watch(ctx context.Context, nc *nats.Conn, members []string, take func([]message.Message) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	left, starting := t.Limit, len(members)
	show := func(page admin.Page, first bool) error {
		mu.Lock()
		defer mu.Unlock()
		if first {
			if starting--; starting == 0 {
				t.Say("watching " + t.Destination)
			}
		} else if page.Seen > 0 {
			t.Say(fmt.Sprintf("missed %d, which were gone before they could be shown", page.Seen))
		}
		group := make([]message.Message, min(left, len(page.Messages)))
		for i := range group {
			group[i] = message.Message{Header: page.Messages[i].Header, Body: page.Messages[i].Body}
		}
		if left -= len(group); left == 0 {
			stop()
		}
		return take(group)
	}
	watchers, ctx := errgroup.WithContext(ctx)
	for _, member := range members {
		watchers.Go(func() error {
			req := admin.BrowseRequest{Selection: t.Selection, Count: t.Limit}
			req.Member = member
			for first := true; ctx.Err() == nil; first = false {
				page, err := admin.Tail.Call(ctx, nc, req)
				if err != nil {
					return unlessDone(ctx, err)
				} else if err := show(page, first); err != nil {
					return err
				}
				req.After = page.Next
			}
			return nil
		})
	}
	return watchers.Wait()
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
