package admin

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
)

// GetTrends returns the last five minutes of each of a destination's points, second by second.
const GetTrends Operation[string, []Trend] = "trends"

const (
	trendSeconds = 300
	rateSeconds  = 5
	maxTrends    = 50
)

// Trend is one row of a destination's status over time, oldest first.
type Trend struct {
	Kind      string `json:"kind"`
	Consumer  string `json:"consumer,omitempty"`
	Partition string `json:"partition,omitempty"`
	Depth     []int  `json:"depth"`
	In        []int  `json:"in"`
	Out       []int  `json:"out"`
}

// gauge is a point, or one consumer's part of it.
type gauge struct {
	gaugeKey
	point   store.Point
	ledger  *store.Ledger // or nil
	traffic *store.Traffic
	depth   func() int
}

type gaugeKey struct {
	name     message.Point
	consumer string
}

func (s *Service) gauges(name message.Point) (all []gauge) {
	point := s.engine.Store.Point(name)
	if point == nil || !s.engine.Store.Serves(name) { // it has just been removed, or is with another member
		return nil
	}
	if q, ok := point.(*store.Queue); ok {
		for _, l := range q.Ledgers() {
			all = append(all, gauge{gaugeKey{name, l.Name}, point, l, &l.Traffic, l.Depth})
		}
	}
	if len(all) == 0 {
		all = append(all, gauge{gaugeKey{name: name}, point, nil, point.Traffic(), point.Depth})
	}
	return all
}

type sample struct {
	second  int64
	entered uint64
	depth   int
}

// series holds a sample only when it differs from the one before, so an idle point costs nothing.
type series struct {
	of      *store.Traffic
	samples []sample
}

func (s *series) at(second int64) sample {
	i := len(s.samples) - 1
	for i > 0 && s.samples[i].second > second {
		i--
	}
	return s.samples[i]
}

// between returns how many messages came and went from one second to another.
func (s *series) between(from, to int64) (in, out int) {
	a, b := s.at(from), s.at(to)
	in = int(b.entered - a.entered)
	return in, max(0, in-(b.depth-a.depth))
}

type trends struct {
	mu     sync.Mutex
	second int64 // counts the samplings
	series map[gaugeKey]*series
}

func (s *Service) sample(ctx context.Context) {
	var all []gauge
	t, sampled := &s.trends, s.engine.Setup()
	for first := true; first || flow.Sleep(ctx, time.Second-time.Since(s.started)%time.Second) == nil; first = false {
		t.mu.Lock()
		if now := s.engine.Setup(); first || now != sampled || s.cluster != nil { // whose sites come and go
			all, sampled = nil, now
			for _, spec := range now.Plan.Points() {
				all = append(all, s.gauges(spec.Name)...)
			}
			t.follow(all)
		}
		t.second++
		for _, g := range all {
			t.series[g.gaugeKey].add(sample{t.second, g.traffic.Entered.Load(), g.depth()})
		}
		t.mu.Unlock()
	}
}

func (t *trends) follow(all []gauge) {
	old := maps.Clone(t.series)
	t.series = map[gaugeKey]*series{}
	for _, g := range all {
		if t.series[g.gaugeKey] = old[g.gaugeKey]; old[g.gaugeKey] == nil || old[g.gaugeKey].of != g.traffic {
			t.series[g.gaugeKey] = &series{of: g.traffic}
		}
	}
}

func (s *series) add(now sample) {
	if n := len(s.samples); n > 0 && s.samples[n-1].entered == now.entered && s.samples[n-1].depth == now.depth {
		return
	}
	for len(s.samples) > 1 && s.samples[1].second < now.second-trendSeconds {
		s.samples = s.samples[1:]
	}
	s.samples = append(s.samples, now)
}

// rates are per second, over the last few.
func (t *trends) rates(key gaugeKey) (in, out float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.series[key]
	if s == nil {
		return 0, 0
	}
	came, went := s.between(t.second-rateSeconds, t.second)
	seconds := float64(max(1, min(rateSeconds, t.second-1)))
	return float64(came) / seconds, float64(went) / seconds
}

func (s *Service) getTrends(ctx context.Context, name string) (all []Trend, err error) {
	if s.spreads(ctx) {
		return gathered(ctx, s, GetTrends, name)
	}
	d, err := s.destination(name)
	if err != nil {
		return nil, err
	}
	t := &s.trends
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, spec := range plan.PointsOf(d.Parts) {
		for _, g := range s.gauges(spec.Name) {
			series, trend := t.series[g.gaugeKey], Trend{Kind: spec.Name.Kind().String(), Consumer: g.consumer, Partition: spec.Name.Member()}
			if series == nil || len(all) == maxTrends {
				continue
			}
			for second := max(1, t.second-trendSeconds+1); second <= t.second; second++ {
				in, out := series.between(second-1, second)
				trend.Depth, trend.In, trend.Out = append(trend.Depth, series.at(second).depth), append(trend.In, in), append(trend.Out, out)
			}
			all = append(all, trend)
		}
	}
	return all, nil
}
