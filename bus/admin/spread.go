package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/cluster"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
)

const (
	askOperation cluster.Method[passed, json.RawMessage]             = "operation"
	askObstacles cluster.Method[config.Definition, []store.Obstacle] = "obstacles"

	// glanceTime is how long a question to all waits for one that may be frozen.
	glanceTime = 3 * time.Second
	// passTime is above any one step of an operation.
	passTime = 2 * time.Minute
)

// passed is an operation that one member has another carry out, on just what that holds.
type passed struct {
	Operation, User string
	Own             bool // the bus itself asks
	Request         json.RawMessage
}

type localKey struct{}

// Local makes an operation cover only this member.
func Local(ctx context.Context) context.Context { return context.WithValue(ctx, localKey{}, true) }

// spreads reports whether an operation has yet to go to the members that it concerns.
func (s *Service) spreads(ctx context.Context) bool {
	return s.cluster != nil && ctx.Value(localKey{}) == nil
}

func (s *Service) serveOperations() {
	askOperation.Serve(s.cluster, func(p passed, _ []byte) (json.RawMessage, error) {
		setup, ctx := s.engine.Setup(), Local(s.life)
		if setup.Plan == nil {
			return nil, errBehind
		} else if u := setup.Plan.User(p.User); !p.Own && u == nil {
			return nil, fmt.Errorf("user %q is not defined at member %s", p.User, s.cluster.Self)
		} else if !p.Own {
			ctx = context.WithValue(ctx, userKey{}, u)
		}
		var out answer[any]
		var err error
		if out.Result, err = s.operations[p.Operation](ctx, p.Request); err != nil {
			out.Error = s.mask(err.Error())
		}
		return json.Marshal(out)
	})
	askObstacles.Serve(s.cluster, func(def config.Definition, _ []byte) ([]store.Obstacle, error) {
		cfg, err := def.Config("the definition", s.bus, s.file.Dir)
		if err != nil {
			return nil, err
		}
		// Those that stay depend on what other members hold.
		found := s.engine.Store.Obstacles(plan.New(cfg, nil, s.engine.Setup().Releasing...).Points())
		return slices.DeleteFunc(found, func(o store.Obstacle) bool { return o.Stays }), nil
	})
}

func (s *Service) obstacles(ctx context.Context, def config.Definition) ([]store.Obstacle, error) {
	ctx, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	found, errs := askObstacles.Each(ctx, s.cluster, s.cluster.View().Ready(), def)
	return slices.Concat(found...), errors.Join(errs...)
}

// at has one member carry out the operation.
func (op Operation[Request, Response]) at(ctx context.Context, s *Service, member string, req Request) (Response, error) {
	p, out := passed{Operation: string(op), Own: userOf(ctx) == nil}, answer[Response]{}
	if p.Request, _ = json.Marshal(req); !p.Own {
		p.User = userOf(ctx).Name
	}
	ctx, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	text, err := askOperation.Call(ctx, s.cluster, member, p, nil)
	if err == nil {
		err = json.Unmarshal(text, &out)
	}
	if err == nil && out.Error != "" {
		err = errors.New(out.Error)
	}
	return out.Result, err
}

// everywhere asks each member that is ready, and this one. The results and errors are in the order of members.
func (op Operation[Request, Response]) everywhere(ctx context.Context, s *Service, patience time.Duration, req Request) (members []string, results []Response, errs []error) {
	members = append(s.others(), s.cluster.Self)
	slices.Sort(members)
	results, errs = make([]Response, len(members)), make([]error, len(members))
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var calls sync.WaitGroup
	for i, member := range members {
		calls.Go(func() { results[i], errs[i] = op.at(ctx, s, member, req) })
	}
	calls.Wait()
	return members, results, errs
}

// gathered joins the lists of the members that answer.
func gathered[Request, Item any](ctx context.Context, s *Service, op Operation[Request, []Item], req Request) ([]Item, error) {
	_, lists, errs := op.everywhere(ctx, s, glanceTime, req)
	if !slices.Contains(errs, nil) {
		return nil, errs[0]
	}
	return slices.Concat(lists...), nil
}
