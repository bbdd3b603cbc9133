package bus

import (
	"context"
	"log/slog"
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
type flows struct {
	plan    *plan.Plan
	store   *store.Store
	log     *slog.Logger
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.Mutex
	mediators map[string]*mediate.Mediator
	exits     map[message.Point][]*exit
}

// exit is a mover that takes messages from one point to another.
type exit struct {
	flow.Mover
	to     message.Point
	depth  func() int
	ledger *store.Ledger // whose failures it moves; nil for a lane
}

func startFlows(p *plan.Plan, s *store.Store, handlers *Handlers, log *slog.Logger) *flows {
	ctx, cancel := context.WithCancel(context.Background())
	f := &flows{
		plan: p, store: s, log: log, cancel: cancel,
		mediators: map[string]*mediate.Mediator{}, exits: map[message.Point][]*exit{},
	}
	for _, d := range p.Destinations() {
		lease, release := s.Lease(ctx, d.Name)
		context.AfterFunc(ctx, release)
		for _, spec := range d.Points() {
			switch point := s.Point(spec.Name).(type) {
			case *store.MediationPoint:
				m := mediate.New(p, d, mediate.NewList(d.Mediation, handlers.ByName), point, log)
				f.mu.Lock()
				f.mediators[d.Name] = m
				f.mu.Unlock()
				f.running.Go(func() { m.Run(lease) })
			case *store.Journal:
				f.running.Go(func() { f.runLanes(lease, d, spec.Name, point) })
			case *store.Queue:
				f.startFailures(lease, d, spec.Name, point)
			}
		}
	}
	return f
}

func (f *flows) startExit(ctx context.Context, from message.Point, e *exit) {
	e.Target = f.store.Point(e.to)
	f.mu.Lock()
	f.exits[from] = append(f.exits[from], e)
	f.mu.Unlock()
	f.running.Go(func() { e.Run(ctx, f.log) })
}

// runLanes starts a mover for each point that the journal comes to hold something for.
func (f *flows) runLanes(ctx context.Context, d *plan.Destination, name message.Point, journal *store.Journal) {
	started := map[*store.Lane]bool{}
	_ = journal.LaneAdded.Until(ctx, func() bool {
		for _, lane := range journal.Lanes() {
			// The lane to a removed point stays behind, empty.
			if !started[lane] && f.store.Point(lane.To) != nil {
				started[lane] = true
				f.startExit(ctx, name, &exit{
					Mover: flow.Mover{Source: lane, Detour: f.breakDeadlock(d, lane.To)}, to: lane.To, depth: lane.Depth,
				})
			}
		}
		return false
	})
}

func (f *flows) startFailures(ctx context.Context, d *plan.Destination, name message.Point, queue *store.Queue) {
	route := func(m message.Message, e message.Exception) message.Entry { return f.plan.Rescue(d, m, e) }
	to := route(message.Message{}, message.Exception{Point: name}).To
	for _, ledger := range queue.Ledgers() {
		f.startExit(ctx, name, &exit{Mover: flow.Mover{Source: ledger.Failures(route)}, to: to, depth: ledger.Failed, ledger: ledger})
	}
}

func (f *flows) exitsOf(point message.Point) []*exit {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.exits[point])
}

func (f *flows) mediator(destination string) *mediate.Mediator {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.mediators[destination]
}

// Shortcut implements door.Flows.
func (f *flows) Shortcut(ctx context.Context, point message.Point, send *store.Send) bool {
	return point.Kind() == message.MediationPoint && f.mediator(point.Destination()).Shortcut(ctx, f.store, send)
}

func (f *flows) stop() {
	f.cancel()
	f.running.Wait()
}
