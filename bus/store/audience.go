package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server/gsl"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/selector"
)

// audience is a point's consumers, arranged to find those that a message is for.
//
// JetStream can filter by subject but not by selector. So a publication is stored
// once for all subscriptions that have only a topic filter, and once more for each
// whose selector matches.
type audience struct {
	all     []*Ledger
	ingest  string
	byTopic *gsl.GenericSublist[int] // indexes into all; nil at a queue point
}

func newAudience(q *Queue, ledgers []*Ledger) *audience {
	a := &audience{all: ledgers, ingest: q.ingest()}
	if q.isSpace() {
		a.byTopic = gsl.NewSublist[int]()
		for i, l := range ledgers {
			_ = a.byTopic.Insert(cmp.Or(l.filter.Topic, ">"), i) // the filter has been checked
		}
	}
	return a
}

const sharedLevel, ownLevel = ".all.", ".for."

// sharedOnly is the Bus-Subscription of a restored copy for the subscriptions that have no selector.
const sharedOnly = "*"

// filterSubjects pick out a subscription's copies.
func (l *Ledger) filterSubjects() []string {
	subjects := []string{l.queue.storedSubject() + ownLevel + l.Name}
	if l.filter.Selector == nil {
		subjects = append(subjects, l.queue.storedSubject()+sharedLevel+cmp.Or(l.filter.Topic, ">"))
	}
	return subjects
}

func (a *audience) find(subscription string) (int, bool) {
	return slices.BinarySearchFunc(a.all, message.StreamName(subscription), func(l *Ledger, name string) int { return strings.Compare(l.Name, name) })
}

// place appends the copies that e needs. They are always the same, in the same
// order, so that a scan can tell what is missing from the first.
func (a *audience) place(copies []storedCopy, e *message.Entry) []storedCopy {
	if a.byTopic == nil {
		return append(copies, storedCopy{entry: e, subject: a.ingest, readers: a.all, first: true})
	}
	only, limited := e.Msg.Header.Lookup(message.HeaderSubscription)
	if limited && string(only) != sharedOnly {
		if i, found := a.find(string(only)); found {
			copies = append(copies, storedCopy{entry: e, subject: a.ingest + ownLevel + a.all[i].Name, readers: a.all[i : i+1], first: true})
		}
		return copies
	}
	topic, start := e.Msg.Header.Get(message.HeaderTopic), len(copies)
	matches := make([]int, 0, 16)
	a.byTopic.Match(topic, func(i int) { matches = append(matches, i) })
	slices.Sort(matches)
	shared := make([]*Ledger, 0, len(matches))
	for _, i := range matches {
		if l := a.all[i]; l.filter.Selector == nil {
			shared = append(shared, l)
		} else if !limited && l.filter.Selector.Matches(e.Msg.Header) {
			copies = append(copies, storedCopy{entry: e, subject: a.ingest + ownLevel + l.Name, readers: a.all[i : i+1]})
		}
	}
	if len(shared) > 0 {
		copies = append(copies, storedCopy{entry: e, subject: a.ingest + sharedLevel + topic, readers: shared})
	}
	if len(copies) > start {
		copies[start].first = true
	}
	return copies
}

// sortLedgers tells the ledgers that spec keeps from those that it drops. A
// subscription with another topic or selector is another subscription.
func (q *Queue) sortLedgers(spec plan.Point) (kept map[string]*Ledger, gone []*Ledger) {
	filters := map[string]selector.Filter{}
	for _, c := range spec.Consumers {
		filters[c.Name] = c.Filter
	}
	kept = map[string]*Ledger{}
	for _, l := range q.Ledgers() {
		if f, ok := filters[l.Name]; ok && f.Topic == l.filter.Topic && f.Selector.String() == l.filter.Selector.String() {
			kept[l.Name] = l
		} else {
			gone = append(gone, l)
		}
	}
	return kept, gone
}

// subscribe makes the ledgers those of spec. A new one starts after the last message.
func (q *Queue) subscribe(ctx context.Context, spec plan.Point) error {
	kept, gone := q.sortLedgers(spec)
	if len(gone) == 0 && len(kept) == len(spec.Consumers) {
		return nil
	}
	v, err := q.view(ctx, "") // which also rescans, while the audience is that of the last write
	if err != nil {
		return err
	}
	for _, l := range gone {
		q.store.acks.unwatch(l)
		if err := q.api.DeleteConsumer(ctx, l.Name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return err
		}
	}
	// Nothing is written until the checkpoint stands, since a scan must place
	// messages as their write did.
	ledgers := make([]*Ledger, len(spec.Consumers))
	for i, c := range spec.Consumers {
		if ledgers[i] = kept[c.Name]; ledgers[i] != nil {
			continue
		}
		state := &ledgerState{Epoch: newEpoch(), Start: v.last + 1, Topic: c.Filter.Topic, Selector: c.Filter.Selector.String()}
		if ledgers[i], err = newLedger(q, c.Name, state, false); err != nil {
			return err
		}
	}
	slices.SortFunc(ledgers, func(a, b *Ledger) int { return strings.Compare(a.Name, b.Name) })
	q.writing.Lock()
	q.audience.Store(newAudience(q, ledgers))
	q.writing.Unlock()
	q.unsaved.Store(true)
	return q.checkpoint(ctx, false)
}
