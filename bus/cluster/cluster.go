// Package cluster lets a bus's members find each other, choose who runs each
// site, and call each other. It only chooses: it is JetStream's compare-and-set
// that shuts out a member who is wrong about its turn.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/wire"
)

const (
	beatSubject = wire.Private + "beat"
	beatEvery   = 250 * time.Millisecond
	// Lease is how long a member may be silent before the others take its sites.
	// JetStream's own elections take 4 to 9 seconds, so a shorter one would gain nothing.
	Lease = 5 * time.Second
	// ownLease ends first, so that a member has stopped by the time that it is replaced.
	ownLease = Lease - time.Second
	// hearsay is how long a member that only others hear counts as up. After that, just the link to it has failed.
	hearsay = 2 * time.Second
)

// ErrAlone means that this member must not act, since it may have been replaced.
var ErrAlone = errors.New("this member cannot reach a majority of the members")

// State is what a member tells the others, several times a second.
type State struct {
	Name    string   `json:"name"`
	Life    uint64   `json:"life"` // of this process
	URL     string   `json:"url,omitempty"`
	Console string   `json:"console,omitempty"`
	Version string   `json:"version"`
	Lists   []string `json:"lists"` // the members in its file
	Hears   []string `json:"hears"`

	Revision  int    `json:"revision"`
	Ready     bool   `json:"ready,omitempty"`     // it runs the current definition
	Leaving   bool   `json:"leaving,omitempty"`   // it is handing its sites over
	Aside     bool   `json:"aside,omitempty"`     // it cannot hear a member that others can, so they are better placed
	Gone      bool   `json:"gone,omitempty"`      // its last word
	Turn      uint64 `json:"turn,omitempty"`      // see Reserve
	Gathering bool   `json:"gathering,omitempty"` // it wants every site, during its turn

	Trouble string `json:"trouble,omitempty"` // why it cannot join

	Claims  map[string]Claim `json:"claims,omitempty"`
	Damaged []string         `json:"damaged,omitempty"` // the sites that it is no use to wait for
}

// Claim is a member's hold on a site.
type Claim struct {
	Term    uint64 `json:"term"`
	Serving bool   `json:"serving,omitempty"` // else it is being opened or closed
	Abrupt  bool   `json:"abrupt,omitempty"`  // the last holder did not hand it over
}

// Cluster is one member's part. It is safe for concurrent use.
type Cluster struct {
	Self string
	// Changed is notified whenever the view may have.
	Changed flow.Signal

	nc      *nats.Conn
	log     *slog.Logger
	view    atomic.Pointer[View]
	expires atomic.Pointer[time.Time] // of its own lease
	lapses  atomic.Uint64
	woken   chan struct{}
	stop    context.CancelFunc
	done    sync.WaitGroup
	methods sync.Map
	turns   turns

	mu     sync.Mutex
	own    State
	peers  map[string]*peer
	missed map[string]time.Time // since when only others have heard each
}

// peer is the last that was heard of another member.
type peer struct {
	State
	heard time.Time
	life  context.Context // ends when it is taken for down
	end   context.CancelFunc
}

// Start announces the member, and listens until Stop.
func Start(nc *nats.Conn, own State, log *slog.Logger) (*Cluster, error) {
	own.Life, own.Claims = rand.Uint64()>>16|1, map[string]Claim{}
	c := &Cluster{Self: own.Name, nc: nc, log: log, own: own, peers: map[string]*peer{}, woken: make(chan struct{}, 1)}
	c.expires.Store(&time.Time{})
	c.Update(func(*State) {})
	c.serveTurns()
	_, err := nc.Subscribe(beatSubject, c.hear)
	if err = errors.Join(err, c.listen()); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	c.done.Go(func() { c.beat(ctx) })
	return c, nil
}

// Stop tells the others that this member has gone.
func (c *Cluster) Stop() {
	c.stop()
	c.done.Wait()
	c.Update(func(s *State) { s.Gone = true })
	c.announce()
	_ = c.nc.FlushTimeout(time.Second) // else they wait out its lease
}

// View returns the cluster as this member sees it now.
func (c *Cluster) View() *View { return c.view.Load() }

// Update changes what this member says of itself.
func (c *Cluster) Update(change func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.own.Claims = maps.Clone(c.own.Claims) // views share the old one
	change(&c.own)
	c.review(true)
}

// Leased is nil while no other member can have taken this one's place. A nil Cluster always is.
func (c *Cluster) Leased() error {
	if c != nil && !time.Now().Before(*c.expires.Load()) {
		return ErrAlone
	}
	return nil
}

// Lapses counts how often the lease has run out, if only for a moment.
func (c *Cluster) Lapses() uint64 { return c.lapses.Load() }

func (c *Cluster) beat(ctx context.Context) {
	tick := time.NewTicker(beatEvery)
	defer tick.Stop()
	for {
		c.announce()
		select {
		case <-ctx.Done():
			return
		case <-c.woken:
			time.Sleep(time.Millisecond) // so that a run of changes is one message
		case <-tick.C:
			c.mu.Lock()
			c.review(false)
			c.mu.Unlock()
		}
	}
}

func (c *Cluster) announce() {
	c.mu.Lock()
	text, _ := json.Marshal(c.own)
	c.mu.Unlock()
	_ = c.nc.Publish(beatSubject, text) // silence is how a failure shows
}

func (c *Cluster) hear(m *nats.Msg) {
	var s State
	if json.Unmarshal(m.Data, &s) != nil || s.Name == c.Self {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.peers[s.Name]
	if p == nil || p.Life != s.Life || p.life.Err() != nil {
		if p != nil {
			p.end()
		}
		p = &peer{}
		p.life, p.end = context.WithCancel(context.Background()) //nolint:gosec // review ends it
		c.peers[s.Name] = p
	}
	p.State, p.heard = s, time.Now()
	c.review(false)
}

// review makes the view anew. mu is held.
func (c *Cluster) review(tell bool) {
	now, hears := time.Now(), []string{}
	var backers []time.Time // when each listed member that hears this one last said so
	for name, p := range c.peers {
		if now.Sub(p.heard) >= Lease || p.Gone {
			continue
		}
		if hears = append(hears, name); slices.Contains(p.Hears, c.Self) && slices.Contains(c.own.Lists, name) {
			backers = append(backers, p.heard)
		}
	}
	slices.Sort(hears)
	aside := c.noteMissed(hears, now)
	tell, c.own.Hears, c.own.Aside = tell || !slices.Equal(hears, c.own.Hears) || aside != c.own.Aside, hears, aside

	expires, need := time.Time{}, len(c.own.Lists)/2
	if slices.SortFunc(backers, func(a, b time.Time) int { return b.Compare(a) }); len(backers) >= need {
		expires = backers[need-1].Add(ownLease)
	}
	if !now.Before(expires) {
		expires = time.Time{}
	}
	// A frozen member finds fresh beats waiting, which must not hide the gap.
	if old := c.expires.Swap(&expires); !old.IsZero() && (expires.IsZero() || !now.Before(*old)) {
		c.lapses.Add(1)
	}

	before, view := c.view.Load(), c.newView(now)
	c.view.Store(view)
	for name, p := range c.peers {
		if view.up[name] == nil {
			p.end()
		}
		if before != nil && (before.up[name] == nil) != (view.up[name] == nil) {
			c.log.Info(map[bool]string{true: "a member is down", false: "a member is up"}[view.up[name] == nil], "member", name)
		}
	}
	if c.Changed.Notify(); tell {
		select {
		case c.woken <- struct{}{}:
		default:
		}
	}
}
