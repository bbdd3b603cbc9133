package engine

import (
	"context"
	"slices"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
)

// retire removes the mediation points that have been released, once they are about empty.
func (e *Engine) retire() {
	const often = 100 * time.Millisecond
	for pause := often; flow.Sleep(e.life, pause) == nil; {
		if len(e.Setup().Releasing) == 0 || e.lock() != nil {
			pause = often
			continue
		}
		s := e.Setup()
		if busy := slices.DeleteFunc(slices.Clone(s.Releasing), e.nearlyEmpty); len(busy) < len(s.Releasing) {
			// Each try holds the door, so one that fails is not repeated at once.
			nothing := func(context.Context, []string) error { return nil }
			if _, err := e.rebuild(e.newSetup(s.Config, s.Handlers, busy), Change{Commit: nothing}); err != nil {
				pause = min(4*pause, 10*time.Second)
			} else {
				pause = often
			}
		}
		e.changing.Unlock()
	}
}

func (e *Engine) nearlyEmpty(destination string) bool {
	return !slices.ContainsFunc(e.Setup().Plan.Destination(destination).Parts, func(d *plan.Destination) bool {
		name := message.MediationPoint.Of(d.Site)
		return e.Store.Point(name).Depth() > store.GroupCount || e.Blocker(name) != ""
	})
}
