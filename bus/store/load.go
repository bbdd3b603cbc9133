package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/message"
)

const restoreSource = "restore"

// Clear removes the points that hold messages, and forgets every id and key.
// Flows and the front door must be still, and Reconcile must follow.
func (s *Store) Clear(ctx context.Context) error {
	var holding []message.Point
	for _, p := range s.all() {
		if p.Depth() > 0 {
			holding = append(holding, p.base().name)
		}
	}
	if err := s.remove(ctx, holding); err != nil {
		return err
	}
	if err := s.KV.CatchUp(ctx); err != nil {
		return err
	}
	for _, bucket := range s.KV.Names() {
		if err := s.KV.Write(ctx, bucket, nil, true); err != nil {
			return err
		}
	}
	if err := s.Checkpoint(ctx); err != nil {
		return err
	}
	return s.ids.clear(ctx)
}

// CheckLoad reports why a group could not be stored, on a bus that has these points.
func CheckLoad(name message.Point, entries []message.Entry, points map[message.Point]bool) error {
	const maxHeader = 63 << 10 // JetStream's limit, less the headers of a write
	ok := points[name] && len(entries) > 0 && len(message.Fit(entries, GroupCount, GroupBytes)) == len(entries)
	for _, e := range entries {
		ok = ok && len(e.Msg.Header) <= maxHeader && len(e.Msg.Body) <= config.MaxMessage
		switch name.Kind() {
		case message.Journal:
			ok = ok && points[e.To]
		case message.PublicationPoint:
			ok = ok && message.CheckTopic(e.Msg.Header.Get(message.HeaderTopic)) == nil
		}
	}
	if !ok {
		return fmt.Errorf("the backup is damaged: it has messages that %s cannot hold", name.Describe())
	}
	return nil
}

// CheckIDs is CheckLoad for LoadIDs.
func CheckIDs(ids []byte) error {
	if len(ids)%idSize != 0 || len(ids) > idsPerMessage*idSize {
		return errors.New("the backup is damaged: its ids cannot be read")
	}
	return nil
}

// Load stores a group from a snapshot, whatever the point's limit.
func (s *Store) Load(ctx context.Context, name message.Point, entries []message.Entry) error {
	p, from := s.Point(name).base(), message.SourceID{Name: restoreSource, Epoch: 1}
	p.writing.Lock()
	defer p.writing.Unlock()
	if err := p.refresh(ctx); err != nil {
		return err
	}
	return p.commit(from, message.Position{}, func() error {
		seqs, err := p.self.write(ctx, from, entries)
		if q, ok := p.self.(*Queue); ok && q.isSpace() && err == nil {
			q.passOver(entries, seqs)
		}
		return err
	})
}

// passOver closes each loaded publication for the subscriptions that had taken it.
func (q *Queue) passOver(entries []message.Entry, seqs []uint64) {
	byNames := map[message.Point]*roaring64.Bitmap{}
	for i, e := range entries {
		if e.To == "," || e.Msg.Expired() { // which was not stored
			continue
		} else if byNames[e.To] == nil {
			byNames[e.To] = roaring64.New()
		}
		byNames[e.To].Add(seqs[i])
	}
	for names, taken := range byNames {
		for _, name := range strings.FieldsFunc(string(names), func(r rune) bool { return r == ',' }) {
			for _, l := range q.chosen(name) {
				l.closeAll(taken)
			}
		}
	}
}

// Loaded follows the last Load. It moves each subscription on to its first message, and records everything.
func (s *Store) Loaded(ctx context.Context) error {
	for _, q := range s.queues() {
		for _, l := range q.Ledgers() {
			if q.isSpace() && q.Depth() > 0 {
				if err := l.reset(ctx, l.first()); err != nil {
					return err
				}
			}
		}
	}
	return s.Checkpoint(ctx)
}

// LoadIDs remembers a group from a snapshot.
func (s *Store) LoadIDs(ctx context.Context, ids []byte) error {
	if err := s.ids.addPacked(ids); err != nil {
		return err
	}
	return s.ids.put(ctx, idSubject, nil, ids)
}
