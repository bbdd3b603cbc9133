package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waypost-bus/waypost/bus/config"

	"github.com/waypost-bus/waypost/bus/message"
)

const restoreSource = "restore"

// Snapshot is all that waited at one moment. Nothing is purged until it is closed.
type Snapshot struct {
	store  *Store
	views  map[message.Point]*view
	lastID uint64
}

// Snapshot needs flows and the front door still. Until it is closed, the caller
// must not Take or Reconcile.
func (s *Store) Snapshot(ctx context.Context) (_ *Snapshot, err error) {
	snap := &Snapshot{store: s, views: map[message.Point]*view{}}
	s.snapshots.Add(1)
	defer func() {
		if err != nil {
			snap.Close()
		}
	}()
	for _, p := range s.all() {
		if snap.views[p.base().name], err = p.base().view(ctx, ""); err != nil {
			return nil, err
		}
	}
	if err := s.checkpointAll(ctx); err != nil { // which stores the ids
		return nil, err
	}
	info, err := s.ids.api.Info(ctx)
	if err != nil {
		return nil, err
	}
	snap.lastID = info.State.LastSeq
	return snap, nil
}

// Frozen reports whether a snapshot is open.
func (s *Store) Frozen() bool { return s.snapshots.Load() > 0 }

// Close must be called once.
func (snap *Snapshot) Close() { snap.store.snapshots.Add(-1) }

// Count is about how many messages there are.
func (snap *Snapshot) Count() (n int) {
	for _, v := range snap.views {
		n += int(v.waiting.GetCardinality())
	}
	return n
}

// Messages gives visit each point's messages in order, in groups that Load takes.
func (snap *Snapshot) Messages(ctx context.Context, visit func(message.Point, []message.Entry) error) error {
	for _, name := range slices.Sorted(maps.Keys(snap.views)) {
		p, v := snap.store.Point(name), snap.views[name]
		for page := (Page{More: true}); page.More; {
			var err error
			if page, err = p.base().search(ctx, v, Query{After: page.Next, Count: GroupCount, Bytes: GroupBytes}); err != nil {
				return err
			}
			entries := make([]message.Entry, 0, len(page.Messages))
			for _, h := range page.Messages {
				if q, ok := p.(*Queue); ok && q.isSpace() {
					entries = q.appendOwed(entries, v, h.Entry)
				} else {
					entries = append(entries, h.Entry)
				}
			}
			for len(entries) > 0 {
				group := message.Fit(entries, GroupCount, GroupBytes)
				if err := visit(name, group); err != nil {
					return err
				}
				entries = entries[len(group):]
			}
		}
	}
	return nil
}

// appendOwed appends a stored copy so that just those who have yet to take it will get it.
func (q *Queue) appendOwed(entries []message.Entry, v *view, e message.Entry) []message.Entry {
	var owed []*Ledger
	for _, l := range v.ledgers {
		if l.needs(e.Pos.Seq) {
			owed = append(owed, l.Ledger)
		}
	}
	if copies := q.audience.Load().place(nil, &e); len(copies) == 1 && slices.Equal(copies[0].readers, owed) {
		return append(entries, e)
	}
	for _, l := range owed {
		own := e
		own.Msg.Header = e.Msg.Header.With(message.HeaderSubscription, message.PlainName(l.Name))
		entries = append(entries, own)
	}
	return entries
}

// IDs gives visit the remembered ids, in groups that LoadIDs takes.
func (snap *Snapshot) IDs(ctx context.Context, visit func([]byte) error) error {
	for seq := uint64(1); seq <= snap.lastID; seq++ {
		var ids []byte
		var err error
		seq, err = snap.store.ids.fetch(ctx, seq, 1, 1, func(m stored) error { ids = bytes.Clone(m.Body); return nil })
		if err != nil || seq == 0 || seq > snap.lastID {
			return err
		}
		if err := visit(ids); err != nil {
			return err
		}
	}
	return nil
}

// Clear removes the points that hold messages, and forgets every id. Flows and
// the front door must be still, and Reconcile must follow.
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
	if err := s.checkpointAll(ctx); err != nil {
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
		_, err := p.self.write(ctx, from, entries)
		return err
	})
}

// LoadIDs remembers a group from a snapshot.
func (s *Store) LoadIDs(ctx context.Context, ids []byte) error {
	if err := s.ids.addPacked(ids); err != nil {
		return err
	}
	return s.ids.put(ctx, idSubject, nil, ids)
}
