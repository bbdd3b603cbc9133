package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
)

const reserve Method[turn, struct{}] = "reserve"

// turn is one member's time to change the bus. It lasts while that member's State has its ID.
type turn struct {
	Member string `json:"member"`
	ID     uint64 `json:"id"`
}

type turns struct {
	own sync.Mutex // held across this member's turn

	mu      sync.Mutex
	granted turn
}

func (c *Cluster) serveTurns() {
	reserve.Serve(c, func(t turn, _ []byte) (_ struct{}, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		// The caller's own word of its turn may still be on its way.
		if c.Changed.Until(ctx, func() bool { return c.lasts(t) && c.grant(t) }) != nil {
			err = fmt.Errorf("member %s is changing the bus, and %w", c.Changer(), flow.ErrAway)
		}
		return struct{}{}, err
	})
}

func (c *Cluster) lasts(t turn) bool {
	s, up := c.View().Member(t.Member)
	return up && s.Turn == t.ID
}

func (c *Cluster) grant(t turn) bool {
	c.turns.mu.Lock()
	defer c.turns.mu.Unlock()
	if !c.lasts(c.turns.granted) {
		c.turns.granted = t
	}
	return c.turns.granted == t
}

// Changer returns the member whose turn it is, or "".
func (c *Cluster) Changer() string {
	c.turns.mu.Lock()
	defer c.turns.mu.Unlock()
	if c.lasts(c.turns.granted) {
		return c.turns.granted.Member
	}
	return ""
}

// Reserve waits until no other member is changing the bus or joining it, and keeps
// them from that until done. Members are asked in order, so two cannot wait for each other.
func (c *Cluster) Reserve(ctx context.Context) (done func(), err error) {
	c.turns.own.Lock()
	t := turn{c.Self, rand.Uint64()>>16 | 1}
	c.Update(func(s *State) { s.Turn = t.ID })
	done = func() {
		c.Update(func(s *State) { s.Turn, s.Gathering = 0, false })
		c.turns.own.Unlock()
	}
	for {
		err = c.Leased()
		for _, s := range c.View().Up() {
			if err == nil {
				asking, cancel := context.WithTimeout(ctx, Lease)
				_, err = reserve.Call(asking, c, s.Name, t, nil)
				cancel()
			}
		}
		if err == nil {
			return done, nil
		}
		if errors.Is(err, ErrAlone) || flow.Sleep(ctx, 20*time.Millisecond) != nil {
			done()
			return nil, err
		}
		t.ID++ // which frees those that have granted it, in case the members have changed meanwhile
		c.Update(func(s *State) { s.Turn = t.ID })
	}
}
