package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/cluster"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/engine"
	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/store"
)

// A member changes the bus in its turn. The others start the new handlers first,
// so that any can refuse, and run them once the revision is stored.
const (
	askStage cluster.Method[proposal, None] = "stage"
	askHold  cluster.Method[None, None]     = "hold"
	askEnd   cluster.Method[verdict, None]  = "end"

	stageTime = 5 * time.Minute
	// turnTime is how long a change waits for another.
	turnTime = time.Minute
)

type proposal struct {
	From       string
	Title      string
	Definition config.Definition
	Releasing  []string
}

type verdict struct {
	Adopt bool
	// Unsure means that the revision may be stored, or not fully carried out, so each member must join again.
	Unsure bool
}

// staging is the change that another member has proposed here.
type staging struct {
	mu     sync.Mutex
	staged *engine.Staged
	ended  context.CancelFunc
}

var (
	errBehind = errors.New("this member has missed a change to the bus, and is catching up")
	errUnsure = errors.New("a change to the bus was cut short")
)

// exclusively keeps every other change out until done.
func (s *Service) exclusively(ctx context.Context) (done func(), err error) {
	if done, err = s.takeTurn(ctx); err != nil || s.cluster == nil {
		return done, err
	}
	if err = s.current(ctx); err == nil && !s.cluster.View().Own.Ready {
		err = fmt.Errorf("member %s is joining the others: try again, or ask another", s.cluster.Self)
	}
	if err != nil {
		done()
		return nil, err
	}
	return done, nil
}

func (s *Service) takeTurn(ctx context.Context) (done func(), err error) {
	if s.cluster == nil {
		s.defining.Lock()
		return s.defining.Unlock, nil
	}
	ctx, cancel := context.WithTimeout(ctx, turnTime)
	defer cancel()
	return s.cluster.Reserve(ctx)
}

// current is nil if no revision follows the one that runs here.
func (s *Service) current(ctx context.Context) error {
	newer, err := s.history.Superseded(ctx)
	if newer && err == nil {
		return fmt.Errorf("%w: it %w", errBehind, flow.ErrAway)
	}
	return err
}

func (s *Service) others() []string {
	return slices.DeleteFunc(s.cluster.View().Ready(), func(name string) bool { return name == s.cluster.Self })
}

// tell is for a request that every one of them must grant.
func tell[Request any](ctx context.Context, s *Service, m cluster.Method[Request, None], members []string, req Request) error {
	ctx, cancel := context.WithTimeout(ctx, stageTime)
	defer cancel()
	_, errs := m.Each(ctx, s.cluster, members, req)
	for i, err := range errs {
		if err != nil && !errors.Is(err, flow.ErrAway) && !errors.Is(err, cluster.ErrUnsure) {
			errs[i] = fmt.Errorf("member %s: %w", members[i], err)
		}
	}
	return errors.Join(errs...)
}

// switchAll is Engine.Switch for the whole bus.
func (s *Service) switchAll(ctx context.Context, c engine.Change, title string) (lost []store.Obstacle, err error) {
	if s.cluster == nil {
		return s.engine.Switch(ctx, c)
	} else if c.DryRun {
		if _, err := s.engine.Switch(ctx, c); err != nil {
			return nil, err
		}
		return s.obstacles(ctx, c.Config.Definition)
	}
	if s.engine.Setup().Plan != nil {
		if err := s.engine.Store.Sweep(ctx, s.current); err != nil {
			return nil, err
		}
	}
	others, commit, v := s.others(), c.Commit, verdict{}
	c.Agree = func(releasing []string) error {
		return tell(ctx, s, askStage, others, proposal{s.cluster.Self, title, c.Config.Definition, releasing})
	}
	c.Hold = func() error { return tell(ctx, s, askHold, others, None{}) }
	c.Commit = func(ctx context.Context, releasing []string) error {
		if err := s.cluster.Leased(); err != nil {
			return err
		}
		v.Unsure = true
		return commit(ctx, releasing)
	}
	if lost, err = s.engine.Switch(ctx, c); err == nil {
		v = verdict{Adopt: true}
	} else if v.Unsure {
		s.engine.Withdraw(errUnsure)
	}
	_ = tell(context.WithoutCancel(ctx), s, askEnd, others, v) // one that has not heard joins again
	s.cluster.Update(func(s *cluster.State) { s.Gathering = false })
	if err == nil && s.cluster.View().Own.Ready {
		s.engine.Settle(ctx)
		s.warn(s.engine.Store.Sweep(ctx, s.current))
	}
	return lost, err
}

func (s *Service) serveAgreement() {
	askStage.Serve(s.cluster, func(p proposal, _ []byte) (None, error) { return None{}, s.stage(p) })
	askHold.Serve(s.cluster, func(None, []byte) (None, error) {
		s.staging.mu.Lock()
		defer s.staging.mu.Unlock()
		if s.staging.staged == nil {
			return None{}, errUnsure
		}
		s.staging.staged.Hold()
		return None{}, nil
	})
	askEnd.Serve(s.cluster, func(v verdict, _ []byte) (None, error) { return None{}, s.endStage(v, nil) })
}

func (s *Service) stage(p proposal) error {
	cfg, err := p.Definition.Config(p.Title, s.bus, s.file.Dir)
	if err != nil {
		return err
	}
	staged, err := s.engine.Stage(s.life, cfg, s.history.Module, p.Releasing)
	if err != nil {
		return errors.New(cfg.Mask.Apply(err.Error()))
	}
	waiting, ended := context.WithCancel(s.life)
	s.staging.mu.Lock()
	defer s.staging.mu.Unlock()
	s.staging.staged, s.staging.ended = staged, ended
	go func() {
		_ = s.cluster.Changed.Until(waiting, func() bool { return s.cluster.Changer() != p.From })
		_ = s.endStage(verdict{Unsure: true}, staged) // which has withdrawn this member
	}()
	return nil
}

// endStage does nothing unless a change is staged, and is the one given if any is.
func (s *Service) endStage(v verdict, only *engine.Staged) (err error) {
	s.staging.mu.Lock()
	defer s.staging.mu.Unlock()
	staged := s.staging.staged
	if staged == nil || only != nil && only != staged {
		return nil
	}
	s.staging.staged = nil
	s.staging.ended()
	if v.Adopt {
		err = s.history.Reload(s.life)
	}
	if (v.Unsure || err != nil) && s.life.Err() == nil {
		s.engine.Withdraw(errUnsure)
	}
	if failure := staged.End(s.life, v.Adopt && err == nil); failure != nil {
		s.engine.Withdraw(failure)
		return failure
	}
	return err
}
