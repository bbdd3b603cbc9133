package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/bus/cluster"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/loader"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// settleTime is longer than a member's loss takes to make good.
const settleTime = 20 * time.Second

// membership lasts from joining the cluster until the member is cut off, or finds itself behind.
type membership struct {
	ctx context.Context
	end context.CancelFunc
}

// scope ends when this member may no longer act, or the bus stops.
func (e *Engine) scope() context.Context {
	if m := e.member.Load(); m != nil {
		return m.ctx
	}
	return e.life
}

// Join makes a member that runs the current definition take sites.
func (e *Engine) Join(ctx context.Context) error {
	if err := e.Store.FindRemotes(ctx); err != nil {
		return err
	}
	m := &membership{}
	m.ctx, m.end = context.WithCancel(context.Background())
	e.member.Store(m)
	e.Cluster.Update(func(s *cluster.State) { s.Ready, s.Trouble = true, "" })
	return nil
}

// Admit follows Join, and opens the front door.
func (e *Engine) Admit() {
	e.changing.Lock()
	defer e.changing.Unlock()
	if e.shut.Store(!e.Cluster.View().Own.Ready); !e.shut.Load() {
		e.Server.TurnAway(false)
	}
	e.resume()
}

// Withdraw gives up every site, and keeps sends back until the member has joined again.
func (e *Engine) Withdraw(why error) {
	if !e.Cluster.View().Own.Ready {
		return
	}
	e.log.Warn("this member stands back", "cause", why)
	e.shut.Store(true)
	e.Cluster.Update(func(s *cluster.State) { s.Ready = false })
	if e.Door.Refuse(nil); errors.Is(why, cluster.ErrAlone) {
		e.Door.Refuse(fmt.Errorf("%w: send again, or through another member", why))
		e.member.Load().end()
		e.Server.TurnAway(true)
	}
}

// Withdrawn waits until the member holds no site.
func (e *Engine) Withdrawn(ctx context.Context) error {
	return e.Cluster.Changed.Until(ctx, func() bool {
		e.sites.mu.Lock()
		defer e.sites.mu.Unlock()
		return len(e.sites.running) == 0
	})
}

// leave hands every site over. It stays for the other members that are leaving too, since they need a majority for that.
func (e *Engine) leave(ctx context.Context) {
	e.Cluster.Update(func(s *cluster.State) { s.Leaving, s.Gathering = true, false })
	_ = e.Withdrawn(ctx)
	_ = e.Cluster.Changed.Until(ctx, func() bool {
		return e.Cluster.Leased() != nil || !slices.ContainsFunc(e.Cluster.View().Up(), func(s cluster.State) bool { return s.Leaving && len(s.Claims) > 0 })
	})
	if e.Cluster.Leased() == nil && e.Setup().Plan != nil {
		e.Store.Drain(ctx)
		e.Store.StepDown(ctx, "") // or the others would be without a leader just as they take over
	}
	if m := e.member.Load(); m != nil {
		m.end()
	}
}

// giveWay keeps JetStream's leaders off a member with a broken link. The member at the other end
// would call elections for ever, and Raft by itself does not favour one that both can reach.
func (e *Engine) giveWay(ctx context.Context) {
	for flow.Sleep(ctx, 200*time.Millisecond) == nil {
		view := e.Cluster.View()
		up := view.Up()
		if i := slices.IndexFunc(up, func(s cluster.State) bool { return !s.Aside && s.Ready }); i >= 0 && view.Own.Aside && e.Setup().Plan != nil {
			soon, cancel := context.WithTimeout(ctx, cluster.Lease)
			_ = e.Server.StepDown(soon, up[i].Name) // it is tried again
			e.Store.StepDown(soon, up[i].Name, slices.DeleteFunc(e.Setup().Plan.Points(), func(spec plan.Point) bool { return e.Store.Serves(spec.Name) })...)
			cancel()
		}
	}
}

// Settle waits a while for every site to be served where it should be, and returns those that are not.
func (e *Engine) Settle(ctx context.Context) (unserved []string) {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	_ = e.Cluster.Changed.Until(ctx, func() bool {
		view, coming := e.Cluster.View(), false
		unserved = nil
		for _, d := range e.Setup().Plan.Sites() {
			if chosen := view.Chosen(d); chosen == "" || view.Server(d.Site) != chosen {
				holder, up := view.Member(chosen)
				unserved, coming = append(unserved, d.Site), coming || up && !slices.Contains(holder.Damaged, d.Site)
			}
		}
		return !coming || !view.Own.Ready
	})
	return unserved
}

// Gather brings every site to this member for the rest of its turn, so that it can act
// as a stand-alone bus would. It returns the points that it could not get, remote ones included.
func (e *Engine) Gather(ctx context.Context) (missing []message.Point, err error) {
	e.Cluster.Update(func(s *cluster.State) { s.Gathering = true })
	for _, site := range e.Settle(ctx) {
		for _, spec := range e.Setup().Plan.Site(site).Points() {
			missing = append(missing, spec.Name)
		}
	}
	stored, err := e.Store.Stored(ctx)
	return append(missing, slices.DeleteFunc(stored, func(name message.Point) bool { return name.Kind() != message.RemotePoint })...), errors.Join(err, ctx.Err())
}

// OutOfReach is the error for points that Gather could not get, or nil.
func OutOfReach(missing []message.Point) error {
	const most = 3
	var names []string
	for _, name := range missing[:min(most, len(missing))] {
		names = append(names, name.Describe())
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("messages may wait at %s, which %w just now", strings.Join(names, " and "), flow.ErrAway)
}

// gatherFor refuses a change that could strand or pass over messages that this member cannot see.
func (e *Engine) gatherFor(ctx context.Context, old, next *Setup, c Change) error {
	missing, err := e.Gather(ctx)
	if err != nil || len(missing) == 0 || c.Refill == nil && plan.Keeps(old.Plan, next.Plan) {
		return err
	}
	missing = slices.DeleteFunc(missing, func(name message.Point) bool {
		_, stays := next.Plan.Spec(name.Target())
		return c.Discard && c.Refill == nil && (!stays || name.Kind() != message.RemotePoint)
	})
	if err := OutOfReach(missing); err != nil {
		return fmt.Errorf("%w: wait until `waypost status` shows every point and no remote one, or remove them with --discard", err)
	}
	return nil
}

// Staged is a definition whose handlers are started, at a member that another is changing.
type Staged struct {
	engine *Engine
	next   *Setup
	held   bool
}

// Stage must be followed by End.
func (e *Engine) Stage(ctx context.Context, cfg *config.Config, modules loader.Source, releasing []string) (*Staged, error) {
	e.switching.Lock()
	old := e.Setup()
	handlers, err := e.Loader.Load(ctx, cfg, modules, old.Handlers, reconfigured(old.Plan, plan.New(cfg, nil)))
	if err != nil {
		e.switching.Unlock()
		return nil, err
	}
	return &Staged{engine: e, next: e.newSetup(cfg, handlers, releasing)}, nil
}

// Hold keeps sends back until End, for a change of routes.
func (s *Staged) Hold() {
	if s.held = s.engine.shut.CompareAndSwap(false, true); s.held {
		s.engine.Door.Hold(nil)
	}
}

// End makes the definition the one that runs, or else gives it up.
func (s *Staged) End(ctx context.Context, adopt bool) (err error) {
	e, old := s.engine, s.engine.Setup()
	defer e.switching.Unlock()
	defer e.closeUnused(old.Handlers, s.next.Handlers)
	e.changing.Lock()
	defer e.changing.Unlock()
	paused := map[string]bool{}
	if adopt {
		err = e.Store.Shelf.GetJSON(ctx, pausedKey, &paused)
	}
	if adopt && err == nil {
		e.stopChanged(s.next)
		e.mu.Lock()
		e.paused = maps.Clone(paused)
		e.mu.Unlock()
		sameRoutes := e.Cluster.View().Own.Ready && plan.OnlyAdds(old.Plan, s.next.Plan) && !s.held
		if !sameRoutes {
			e.Store.ForgetIDs()
		}
		e.run(s.next, sameRoutes)
	}
	if s.held && err == nil {
		e.shut.Store(!e.Cluster.View().Own.Ready)
	}
	e.resume()
	return err
}
