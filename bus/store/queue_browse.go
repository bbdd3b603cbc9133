package store

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/waypost-bus/waypost/bus/message"
)

// ledgerView is one consumer's part of a view.
type ledgerView struct {
	*Ledger
	open, failed *roaring64.Bitmap
}

func (l *Ledger) view() ledgerView {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := ledgerView{Ledger: l, open: l.open.Clone(), failed: roaring64.New()}
	for _, f := range l.failures {
		v.failed.Add(f.Seq)
	}
	return v
}

func (l ledgerView) needs(seq uint64) bool { return l.open.Contains(seq) || l.failed.Contains(seq) }

func (q *Queue) look(v *view, subscription string) {
	v.ledgers = []ledgerView{}
	for _, l := range q.chosen(subscription) {
		if l.Depth() > 0 {
			seen := l.view()
			v.ledgers = append(v.ledgers, seen)
			v.waiting.Or(seen.open)
			v.waiting.Or(seen.failed)
		}
	}
	if !v.waiting.IsEmpty() {
		v.first = v.waiting.Minimum()
	}
}

func (q *Queue) read(ctx context.Context, seq uint64, count int, visit func(Held)) (next uint64, err error) {
	last, err := q.fetch(ctx, seq, count, browseBytes, func(m stored) error {
		visit(Held{Entry: message.Entry{Pos: message.Position{Seq: m.seq, Index: m.seq}, Msg: m.Message}, stored: m})
		return nil
	})
	if last == 0 {
		return 0, err
	}
	return last + 1, nil
}

// describe gives messages their states.
func (q *Queue) describe(ctx context.Context, v *view, messages []Held) error {
	for _, l := range v.ledgers {
		if !slices.ContainsFunc(messages, func(h Held) bool { return l.needs(h.Pos.Seq) }) {
			continue
		}
		locks, err := l.locks(ctx)
		if err != nil {
			return err
		}
		for i := range messages {
			switch h := &messages[i]; {
			case l.failed.Contains(h.Pos.Seq):
				h.State = Failed
			case !l.open.Contains(h.Pos.Seq):
				continue
			case locks.holds(h.Pos.Seq):
				h.State = Locked
			}
			if q.isSpace() {
				messages[i].Subscriptions = append(messages[i].Subscriptions, message.PlainName(l.Name))
			}
		}
	}
	return nil
}

func (v *view) keepLocked(ctx context.Context) error {
	var delivered uint64
	for _, l := range v.ledgers {
		locks, err := l.locks(ctx)
		if err != nil {
			return err
		}
		delivered = max(delivered, locks.delivered)
	}
	if v.holdsAfter(delivered) {
		v.waiting.RemoveRange(delivered+1, v.waiting.Maximum()+1)
	}
	return nil
}
