package engine

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/mediate"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
)

// flows runs everything that takes messages out of a point: a mediator for each
// mediation point, and a mover for each journal lane and each consumer's failures.
// One goroutine at a time starts and stops them.
type flows struct {
	store             *store.Store
	log               *slog.Logger
	mediating, moving tasks

	mu        sync.Mutex
	mediators map[string]*mediate.Mediator
	exits     map[message.Point][]*exit
	paused    map[string]bool
}

// tasks holds what runs for each destination.
type tasks map[string]*task

type task struct {
	ctx    context.Context
	cancel context.CancelFunc
	sync.WaitGroup
}

// begin returns nil if the destination already has a task.
func (ts tasks) begin(s *store.Store, destination string) *task {
	if ts[destination] != nil {
		return nil
	}
	t := &task{}
	t.ctx, t.cancel = s.Lease(context.Background(), destination)
	ts[destination] = t
	return t
}

// stop ends the tasks of the destinations that which picks, all at once.
func (ts tasks) stop(which func(destination string) bool) {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(ts)), func(name string) bool { return !which(name) })
	for _, name := range names {
		ts[name].cancel()
	}
	for _, name := range names {
		ts[name].Wait()
		delete(ts, name)
	}
}

func every(string) bool { return true }

func only(destination string) func(string) bool {
	return func(name string) bool { return name == destination }
}

// exit is a mover that takes messages from one point to another.
type exit struct {
	flow.Mover
	to     message.Point
	depth  func() int
	ledger *store.Ledger // whose failures it moves; nil for a lane
}

func (s *Setup) of(d *plan.Destination) mediate.Setup {
	return mediate.Setup{Plan: s.Plan, Dest: d, List: mediate.NewList(d.Mediation, s.Handlers.ByName)}
}

// start runs whatever is not running or paused. What is running must already do what s says.
func (f *flows) start(s *Setup) {
	f.mu.Lock()
	maps.DeleteFunc(f.mediators, func(name string, m *mediate.Mediator) bool {
		return f.store.Point(message.MediationPoint.Of(name)) != m.Point()
	})
	maps.DeleteFunc(f.exits, func(from message.Point, _ []*exit) bool { return f.moving[from.Destination()] == nil })
	f.mu.Unlock()
	for _, d := range s.Plan.Destinations() {
		if d.Mediation != nil {
			f.startMediator(s.of(d))
		}
		if t := f.moving.begin(f.store, d.Name); t != nil {
			f.startMovers(t, s.Plan, d)
		}
	}
}

func (f *flows) startMediator(s mediate.Setup) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := s.Dest.Name
	if f.mediators[name] == nil {
		point, _ := f.store.Point(message.MediationPoint.Of(name)).(*store.MediationPoint)
		f.mediators[name] = mediate.New(f.store, point, f.log.With("destination", name))
	}
	m := f.mediators[name]
	if m.Set(s); f.paused[name] {
		return
	}
	if t := f.mediating.begin(f.store, name); t != nil {
		t.Go(func() { m.Run(t.ctx) })
	}
}

func (f *flows) startMovers(t *task, p *plan.Plan, d *plan.Destination) {
	for _, spec := range d.Points() {
		switch point := f.store.Point(spec.Name).(type) {
		case *store.Journal:
			t.Go(func() { f.runLanes(t, p, d, point) })
		case *store.Queue:
			route := func(m message.Message, e message.Exception) message.Entry { return p.Rescue(d, m, e) }
			to := route(message.Message{}, message.Exception{Point: spec.Name}).To
			for _, ledger := range point.Ledgers() {
				f.startExit(t, spec.Name, &exit{Mover: flow.Mover{Source: ledger.Failures(route)}, to: to, depth: ledger.Failed, ledger: ledger})
			}
		}
	}
}

func (f *flows) startExit(t *task, from message.Point, e *exit) {
	e.Target = f.store.Point(e.to)
	f.mu.Lock()
	f.exits[from] = append(f.exits[from], e)
	f.mu.Unlock()
	t.Go(func() { e.Run(t.ctx, f.log) })
}

// runLanes starts a mover for each point that the journal comes to hold something for.
func (f *flows) runLanes(t *task, p *plan.Plan, d *plan.Destination, journal *store.Journal) {
	started := map[*store.Lane]bool{}
	_ = journal.LaneAdded.Until(t.ctx, func() bool {
		for _, lane := range journal.Lanes() {
			// The lane to a removed point stays behind, empty. KV writes are made as they are committed.
			if !started[lane] && lane.To != message.KV && f.store.Point(lane.To) != nil {
				started[lane] = true
				f.startExit(t, message.Journal.Of(d.Name), &exit{
					Mover: flow.Mover{Source: lane, Detour: f.breakDeadlock(p, d, lane.To)}, to: lane.To, depth: lane.Depth,
				})
			}
		}
		return false
	})
}

func (f *flows) exitsOf(point message.Point) []*exit {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.exits[point])
}

// Mediator returns nil for a destination that has no mediation point.
func (f *flows) Mediator(destination string) *mediate.Mediator {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.mediators[destination]
}

// Paused reports whether a destination's mediation is.
func (f *flows) Paused(destination string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.paused[destination]
}

// Shortcut implements door.Flows.
func (f *flows) Shortcut(ctx context.Context, point message.Point, send *store.Send) bool {
	if point.Kind() != message.MediationPoint {
		return false
	}
	m := f.Mediator(point.Destination())
	return m != nil && m.Shortcut(ctx, send)
}

func (f *flows) stop(which func(destination string) bool) {
	f.mediating.stop(which)
	f.moving.stop(which)
}
