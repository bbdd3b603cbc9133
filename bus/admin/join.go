package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waypost-bus/waypost/bus/cluster"
	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/revision"
	"github.com/waypost-bus/waypost/bus/store"
)

const choresEvery = time.Second

// join makes this member run the stored definition, if there is one. It is its turn.
func (s *Service) join(ctx context.Context, giveUp bool) error {
	if err := errors.Join(s.engine.Withdrawn(ctx), s.history.Reload(ctx)); err != nil {
		return err
	}
	r := s.history.Current()
	if r.Number == 0 {
		return nil
	}
	interrupted, err := s.history.Interrupted(ctx)
	if interrupted = interrupted && r.Restore; err != nil {
		return err
	} else if interrupted && r.Member != s.cluster.Self && !giveUp {
		return fmt.Errorf("a restore was interrupted at member %s, which %w: start that to finish it, or give it up with `waypost run --discard`", r.Member, flow.ErrAway)
	}
	cfg, err := r.Definition.Config("the stored definition", s.bus, s.file.Dir)
	if err != nil {
		return err
	}
	staged, err := s.engine.Stage(ctx, cfg, s.history.Module, r.Releasing)
	if err == nil {
		err = staged.End(ctx, true)
	}
	if err == nil {
		err = s.engine.Join(ctx)
	}
	if err == nil && interrupted {
		if err = s.finishInterrupted(ctx, giveUp); err != nil {
			s.engine.Withdraw(errUnsure)
		}
	}
	return err
}

// stay joins again whenever this member has stood back, and does the cluster's chores.
func (s *Service) stay(ctx context.Context) {
	var trouble string
	for due, ready := time.Now(), time.Now(); flow.Sleep(ctx, 50*time.Millisecond) == nil; {
		var err error
		view := s.cluster.View()
		if view.Own.Ready {
			ready = time.Now()
		}
		switch {
		case !view.Own.Ready:
			if err = s.rejoin(ctx); err != nil && ctx.Err() == nil {
				s.explain(err, time.Since(ready))
			}
		case s.cluster.Leased() != nil:
		case s.cluster.Changer() == "" && slices.ContainsFunc(view.Up(), func(m cluster.State) bool { return m.Revision > view.Own.Revision }):
			s.engine.Withdraw(errBehind)
		case time.Now().After(due):
			err, due = s.chores(ctx, view), time.Now().Add(choresEvery)
		default:
			continue
		}
		if err != nil && err.Error() != trouble && ctx.Err() == nil && (!errors.Is(err, flow.ErrAway) || !s.cluster.View().Own.Ready) {
			trouble = err.Error()
			s.log.Warn("will try again", "error", err)
		}
	}
}

// explain says why this member has yet to join again. Sends wait for it, unless that takes long.
func (s *Service) explain(err error, waited time.Duration) {
	why := s.mask(err.Error())
	if s.cluster.View().Own.Trouble != why {
		s.cluster.Update(func(own *cluster.State) { own.Trouble = why })
	}
	if errors.Is(err, cluster.ErrAlone) {
		s.engine.Server.TurnAway(true)
	}
	if waited > 2*cluster.Lease || errors.Is(err, cluster.ErrAlone) {
		s.engine.Door.Refuse(fmt.Errorf("member %s takes no sends just now: %s", s.cluster.Self, why))
	}
}

func (s *Service) rejoin(ctx context.Context) error {
	if err := s.cluster.Leased(); err != nil {
		return err
	}
	done, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err := s.join(ctx, false); err != nil {
		return err
	}
	s.engine.Admit()
	s.log.Info("this member has joined again")
	return nil
}

func (s *Service) chores(ctx context.Context, view *cluster.View) error {
	err := errors.Join(s.engine.Store.KV.Tend(ctx, view.First()), s.retireMembers(ctx, view))
	if view.First() && len(s.engine.Setup().Releasing) > 0 {
		err = errors.Join(err, s.retirePoints(ctx))
	}
	return err
}

// retireMembers has JetStream forget those that no file lists any longer, once nothing depends on them.
func (s *Service) retireMembers(ctx context.Context, view *cluster.View) (err error) {
	listed := slices.Sorted(slices.Values(view.Own.Lists))
	for _, m := range view.Up() {
		if !slices.Equal(slices.Sorted(slices.Values(m.Lists)), listed) {
			return nil
		}
	}
	if !slices.Equal(view.Ready(), listed) {
		return nil
	}
	for _, d := range s.engine.Setup().Plan.Sites() {
		if view.Server(d.Site) == "" {
			return nil
		}
	}
	for _, absent := range s.engine.Server.Absent() {
		if slices.Contains(listed, absent.Name) {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, cluster.Lease)
		defer cancel()
		if needed, err := s.engine.Store.Needs(ctx, absent.Name); err != nil {
			return err
		} else if needed {
			return fmt.Errorf("member %s cannot be retired, since it may alone store messages: start it again until `waypost status` says that it does not", absent.Name)
		}
		if err = s.engine.Server.Retire(ctx, absent); err == nil {
			s.log.Info("retired a member", "member", absent.Name)
		}
		break // JetStream takes one at a time
	}
	return err
}

// retirePoints removes the mediation points that have been released, once they are about empty.
// In a cluster that is a revision, since every member must then route past them.
func (s *Service) retirePoints(ctx context.Context) error {
	var empty []string
	for _, name := range s.engine.Setup().Releasing {
		status, err := s.Status(ctx, name)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(status.Destinations[0].Points, func(p Point) bool {
			return p.Kind == message.MediationPoint.String() && (p.Depth > store.GroupCount || p.State != StateReleasing)
		}) {
			empty = append(empty, name)
		}
	}
	if len(empty) == 0 {
		return nil
	}
	done, err := s.exclusively(ctx)
	if err != nil {
		return err
	}
	defer done()
	_, err = s.change(ctx, change{title: "the stored definition", vetted: true, retire: empty, Revision: revision.Revision{
		Summary: "remove the released mediation point of " + empty[0], Definition: s.history.Current().Definition,
	}})
	return err
}
