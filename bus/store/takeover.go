package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/server"
	"github.com/waypost-bus/waypost/bus/wire"
)

// In a cluster a point has two fences. Its checkpoint is written by compare-and-set,
// and each holder starts by writing it. And its stream listens on a subject with the
// holder's term, which changes unless the last holder closed it.
const termKey = "waypost.term"

// giveUpAfter is how long a point's streams may be silent before its site is opened afresh.
const giveUpAfter = 15 * time.Second

var errTaken = errors.New("another member has taken it over")

// ingest is, or for a topic space starts, the subject that the stream listens on.
func (p *point) ingest() string {
	return strings.TrimSuffix(wire.Ingest+string(p.name)+"."+p.term, ".")
}

// place says where a stream's replicas are.
func (s *Store) place(config *jetstream.StreamConfig, spec plan.Point) {
	if config.Replicas, config.Placement = max(1, spec.Copies), nil; s.cluster != nil && spec.Copies == 1 {
		config.Placement = &jetstream.Placement{Tags: []string{server.Tag(s.cluster.View().Home(spec.Name.Site(), spec.Preferred))}}
	}
}

// takeOver makes this member the point's one writer. cp is nil for a new point.
func (p *point) takeOver(ctx context.Context, cp *checkpoint) error {
	claim := checkpoint{Epoch: p.epoch, Memory: p.memory, External: p.external}
	if cp != nil {
		claim, claim.Clean = *cp, false
	}
	if err := p.saveCheckpoint(ctx, &claim); err != nil {
		return err
	}
	if cp != nil && !cp.Clean {
		config := p.api.CachedInfo().Config
		p.term, config.Metadata[termKey] = strconv.FormatUint(newEpoch(), 36), ""
		fresh := p.self.streamConfig()
		config.Subjects, config.SubjectTransform, config.Metadata[termKey] = fresh.Subjects, fresh.SubjectTransform, p.term
		err := p.ask(ctx, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
			_, err := p.js.UpdateStream(ctx, config)
			return nil, err
		})
		if err != nil {
			return fmt.Errorf("take over: %w", err)
		}
	}
	p.store.lead(ctx, p.name, "")
	return nil
}

// isEmptied reports whether a point in memory has lost its messages, as when every member has stopped.
func (p *point) isEmptied(cp *checkpoint) bool {
	return p.memory && cp != nil && p.api.CachedInfo().State.LastSeq < cp.Last
}

// replace gives the stream the replicas that it should have. JetStream moves or scales, but not both at once.
func (p *point) replace(ctx context.Context, spec plan.Point) error {
	var want jetstream.StreamConfig
	p.store.place(&want, spec)
	same := func(have jetstream.StreamConfig) bool {
		return have.Replicas == want.Replicas && slices.Equal(tagsOf(have), tagsOf(want))
	}
	if p.store.cluster == nil || p.placed != nil && same(*p.placed) {
		return nil
	}
	api, err := p.js.Stream(ctx, string(p.name))
	if err != nil {
		return err
	}
	config := api.CachedInfo().Config
	if !same(config) {
		if config.Replicas != want.Replicas {
			config.Replicas, config.Placement = want.Replicas, nil
		} else {
			config.Placement = want.Placement
		}
		if _, err := p.js.UpdateStream(ctx, config); err != nil {
			return fmt.Errorf("place %s: %w", p.name, err)
		}
	}
	p.placed = &config
	return nil
}

func tagsOf(config jetstream.StreamConfig) []string {
	if config.Placement == nil {
		return nil
	}
	return config.Placement.Tags
}

// Tend keeps a site's replicas where they belong, and their leaders here. One caller at a time tends a site.
func (s *Store) Tend(ctx context.Context, site string) (err error) {
	for _, p := range s.at(site) {
		b := p.base()
		if spec, ok := s.spec(b.name); ok {
			err = errors.Join(err, b.replace(ctx, spec))
			if b.pair.Load() != nil || spec.Copies == 2 {
				if api, err := b.lookUp(ctx); err == nil {
					b.notePair(api.CachedInfo().Cluster)
				}
			}
		}
		if !s.server.Has(string(b.name)) {
			continue
		}
		if !s.server.Leads(string(b.name), "") {
			b.writing.Lock() // so that no write is left in doubt
			s.lead(ctx, b.name, "")
			b.writing.Unlock()
		}
		if q, ok := p.(*Queue); ok {
			for _, l := range q.Ledgers() {
				s.lead(ctx, b.name, l.Name)
			}
		}
	}
	return err
}

// lead brings a stream's or consumer's leader here if it can. That saves each
// message a hop, and makes the loss of a leader and of its site one event.
func (s *Store) lead(ctx context.Context, point message.Point, consumer string) {
	if stream := string(point); s.cluster != nil && !s.server.Leads(stream, consumer) && s.server.Has(stream) && s.stepDown(ctx, point, consumer, s.cluster.Self) {
		for started := time.Now(); !s.server.Leads(stream, consumer) && time.Since(started) < time.Second && flow.Sleep(ctx, 2*time.Millisecond) == nil; {
			continue
		}
	}
}

// StepDown passes on the lead of the streams that every member writes to, and of those points.
func (s *Store) StepDown(ctx context.Context, successor string, points ...plan.Point) {
	for _, name := range []message.Point{checkpointStream, shelfStream, idStream, auditStream, message.KV} {
		points = append(points, plan.Point{Name: name})
	}
	for _, spec := range points {
		for _, c := range append([]plan.Consumer{{}}, spec.Consumers...) {
			if s.server.Leads(string(spec.Name), c.Name) {
				s.stepDown(ctx, spec.Name, c.Name, successor)
			}
		}
	}
}

// stepDown reports whether the leader has agreed. With no successor, JetStream picks one.
func (s *Store) stepDown(ctx context.Context, point message.Point, consumer, successor string) bool {
	subject, request := "$JS.API.STREAM.LEADER.STEPDOWN."+string(point), ""
	if consumer != "" {
		subject = "$JS.API.CONSUMER.LEADER.STEPDOWN." + string(point) + "." + consumer
	}
	if successor != "" {
		request = fmt.Sprintf(`{"placement":{"preferred":%q}}`, successor)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	m, err := s.nc.RequestWithContext(ctx, subject, []byte(request))
	return err == nil && strings.Contains(string(m.Data), `"success":true`)
}

func (p *point) notePair(group *jetstream.ClusterInfo) {
	var pair *[2]string
	if group != nil && len(group.Replicas) == 1 {
		pair = &[2]string{group.Leader, group.Replicas[0].Name}
	}
	p.pair.Store(pair)
}

// lost returns why the point cannot go on here, or nil.
func (p *point) lost() error {
	if pair := p.pair.Load(); pair != nil { // known at once, so that sends go to a remote point and not into doubt
		for _, name := range pair {
			if _, up := p.store.cluster.View().Member(name); !up {
				return fmt.Errorf("one of its two replicas is at member %s, which %w", name, flow.ErrAway)
			}
		}
	}
	if since := p.silent.Load(); p.ousted.Load() {
		return fmt.Errorf("%s: %w", p.name.Describe(), errTaken)
	} else if since != 0 && time.Since(time.Unix(0, since)) > giveUpAfter {
		return fmt.Errorf("%s: its stream has not answered for %s", p.name.Describe(), giveUpAfter)
	}
	return nil
}

// heard notes whether the stream answered, if only with a refusal.
func (p *point) heard(err error) {
	if refusal := (&jetstream.APIError{}); err == nil || errors.As(err, &refusal) {
		p.silent.Store(0)
	} else {
		p.silent.CompareAndSwap(0, time.Now().UnixNano())
	}
}
