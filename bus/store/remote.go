package store

import (
	"context"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// hold stores sends at this member's remote point for a point, if that has any
// or must be made. If it does not, they can go straight to the point.
func (s *Store) hold(ctx context.Context, to message.Point, sends []Send, must bool) (held bool, err error) {
	name := to.RemoteAt(s.cluster.Self)
	s.remotes.RLock()
	defer s.remotes.RUnlock()
	if _, kept := s.kept.Load(name); !kept && !must {
		return false, nil
	} else if s.kept.Store(name, true); !s.Serves(name) {
		if err := s.AwaitRemote(ctx, name); err != nil {
			return false, err
		}
	}
	p := s.Point(name)
	if p == nil {
		return false, away(name)
	} else if !must && p.Depth() == 0 && p.base().failure.String() == "" {
		return false, nil
	}
	p.Admit(context.WithoutCancel(ctx), sends)
	return true, nil
}

// ServeRemote is ServeSite for a remote point.
func (s *Store) ServeRemote(ctx context.Context, name message.Point) error {
	spec, _ := s.spec(name)
	return s.ServeSite(ctx, name.Site(), []plan.Point{spec})
}

// RemoveRemote removes a remote point that is empty, or whose target the plan lacks.
// stop ends its flow, if it does.
func (s *Store) RemoveRemote(ctx context.Context, name message.Point, stop func()) (removed bool, err error) {
	if !s.remotes.TryLock() {
		return false, nil
	}
	defer s.remotes.Unlock()
	p := s.Point(name)
	if _, wanted := s.spec(name); wanted && (p.Depth() > 0 || p.base().failure.String() != "" || s.Stranded(name.Target())) {
		return false, nil
	}
	stop()
	s.serving.Delete(name.Site())
	if err = s.removePoint(ctx, name); err == nil {
		s.kept.Delete(name)
	}
	return true, err
}

// FindRemotes notes those that this member has stored, so that no send overtakes what they hold.
func (s *Store) FindRemotes(ctx context.Context) error {
	names, err := s.Stored(ctx)
	for _, name := range names {
		if name.Kind() == message.RemotePoint && name.Member() == s.cluster.Self {
			s.kept.Store(name, true)
		}
	}
	return err
}

// Remotes returns this member's remote points, open or not.
func (s *Store) Remotes() (names []message.Point) {
	for name := range s.kept.Range {
		names = append(names, name.(message.Point)) //nolint:errcheck // nothing else is stored
	}
	return names
}

// Onward returns the target of a remote point. It takes the entries as the sends that they are, so repeats are still stored once.
func (s *Store) Onward(remote message.Point) flow.Target {
	return onward{target{store: s, name: remote.Target()}}
}

type onward struct{ target }

func (o onward) Append(ctx context.Context, from message.SourceID, entries []message.Entry) (at message.Position, err error) {
	sends := sendsOf(message.Fit(entries, GroupCount, GroupBytes))
	if err := o.store.deliver(ctx, o.store.request(o.name, from), sends); err != nil {
		return at, err
	}
	for _, s := range sends {
		if s.Err != nil {
			break
		}
		at = s.pos
	}
	return at, sends[0].Err
}
