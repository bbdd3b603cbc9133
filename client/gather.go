package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
)

// gatherer pulls from each partition of an address in turn, or from its one point.
type gatherer struct {
	nc                *nats.Conn
	address, consumer string
	largest           int // pull

	parts  []puller
	away   []string  // the points that no member serves
	looked time.Time // zero on a stand-alone bus, whose points stay
	turn   int
}

// see takes the points from a status, and reports whether there are any.
func (g *gatherer) see(status admin.Status) bool {
	if g.parts, g.away = nil, nil; len(status.Members) > 0 {
		g.looked = time.Now()
	}
	for _, p := range status.Destinations[0].Points {
		switch {
		case p.Consumer != g.consumer || p.Kind == message.MediationPoint.String():
		case p.State == admin.StateUnavailable:
			g.away = append(g.away, message.Point(p.Stream).Describe())
		default:
			g.parts = append(g.parts, puller{g.nc, "$JS.API.CONSUMER.MSG.NEXT." + p.Stream + "." + g.consumer})
		}
	}
	return len(g.parts)+len(g.away) > 0
}

func (g *gatherer) look(ctx context.Context, after time.Duration) error {
	if g.looked.IsZero() || time.Since(g.looked) < after {
		return nil
	}
	status, err := admin.GetStatus.Call(ctx, g.nc, g.address)
	if err == nil {
		g.see(status)
	}
	return unlessDone(ctx, err)
}

// pull is puller.pull for the next point that has messages. It outlasts a takeover, and a change of partitions.
func (g *gatherer) pull(ctx context.Context, n int, wait time.Duration) ([]*nats.Msg, error) {
	for started := time.Now(); ; {
		before := g.parts
		msgs, err := g.round(ctx, n, wait)
		if err == nil || len(msgs) > 0 || time.Since(started) > answerTimeout || g.look(ctx, 0) != nil {
			return msgs, err
		} else if !errors.Is(err, errSilent) && slices.Equal(before, g.parts) {
			return nil, err
		} else if ctx.Err() != nil {
			return nil, nil //nolint:nilerr // the caller's time is up
		}
	}
}

// round waits at one point at a time, since pulls that stood at several could take more than is wanted.
func (g *gatherer) round(ctx context.Context, n int, wait time.Duration) (msgs []*nats.Msg, err error) {
	if err = g.look(ctx, longestPoll); len(g.parts) == 0 {
		_ = flow.Sleep(ctx, min(wait, quickTake))
	} else if wait > 0 && len(g.parts)+len(g.away) > 1 {
		wait = max(time.Millisecond, min(wait, quickTake)/time.Duration(len(g.parts)))
	}
	for i := 0; i < len(g.parts) && len(msgs) == 0 && err == nil; i++ {
		g.turn++
		msgs, err = g.parts[g.turn%len(g.parts)].pull(ctx, n, wait)
	}
	return msgs, err
}

// missed is an error if silence does not mean that the address is empty.
func (g *gatherer) missed(ctx context.Context) error {
	if err := g.look(ctx, quickTake); err != nil || len(g.away) == 0 {
		return err
	}
	return fmt.Errorf("messages may wait at %s, which %w just now: `waypost status` says why", strings.Join(g.away, " and "), flow.ErrAway)
}
