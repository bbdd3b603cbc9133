package store

import (
	"context"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
)

// MediationPoint holds messages until they are mediated. It is the flow.Source
// of its destination's mediator.
type MediationPoint struct {
	packed
	lastRead message.Position // always the end of a record
}

func (m *MediationPoint) load(cp *checkpoint) (uint64, error) {
	m.total, m.released, m.large = cp.Total, cp.Released, true
	return cp.Last + 1, nil
}

// Depth implements Point.
func (m *MediationPoint) Depth() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return int(m.total - m.released.Index)
}

// room counts the journal against producers, so that they feel a full target.
// It does not count it against moves inside the bus: that slack keeps
// destinations that forward to each other from blocking each other.
func (m *MediationPoint) room(fromDoor bool) int {
	room := m.Limit() - m.Depth()
	if fromDoor {
		room -= m.Journal().Depth()
	}
	return room
}

// Journal returns the journal of the same destination.
func (m *MediationPoint) Journal() *Journal {
	j, _ := m.store.Point(message.Journal.Of(m.name.Destination())).(*Journal)
	return j
}

func (m *MediationPoint) sources() []flow.Source { return []flow.Source{m} }

// ID implements flow.Source.
func (m *MediationPoint) ID() message.SourceID {
	return message.SourceID{Name: string(m.name), Epoch: m.epoch}
}

// Read implements flow.Source.
func (m *MediationPoint) Read(ctx context.Context, after message.Position, maxBytes int) ([]message.Entry, error) {
	var total uint64
	err := m.changed.Until(ctx, func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.released.After(after) {
			after = m.released
		}
		total = m.total
		return total > after.Index
	})
	if err != nil {
		return nil, err
	}
	for {
		seq := after.Seq
		if after.Seq == m.lastRead.Seq && !m.lastRead.After(after) {
			seq++
		}
		records, err := m.records(ctx, max(seq, 1), maxBytes)
		if err != nil {
			return nil, err
		}
		var entries []message.Entry
		for _, r := range records {
			if r.First > total { // stored, but its writer does not know yet
				break
			}
			if len(r.Entries) > 0 {
				m.lastRead = r.Entries[len(r.Entries)-1].Pos
			}
			if entries == nil {
				entries = message.Skip(r.Entries, after)
			} else {
				entries = append(entries, r.Entries...)
			}
		}
		for i := range entries {
			if want := after.Index + 1 + uint64(i); entries[i].Pos.Index != want {
				return nil, damaged("message %d of %s is missing", want, m.name)
			}
		}
		if len(entries) > 0 {
			return entries, nil
		}
	}
}

// Release implements flow.Source.
func (m *MediationPoint) Release(through message.Position) {
	m.mu.Lock()
	moved := through.After(m.released)
	m.release(through)
	m.mu.Unlock()
	if moved {
		m.touch()
		m.changed.Notify()
	}
}

// Bypass numbers a send that is mediated before it is stored, and so never
// enters the point. It reports false unless the send is new and no earlier
// message is here or in the journal, since it would overtake that.
func (m *MediationPoint) Bypass(id message.ID) (number uint64, ok bool) {
	m.writing.Lock()
	defer m.writing.Unlock()
	if _, state := m.store.ids.claim(id, false); state != idNew || m.stale || m.Depth() > 0 || m.Journal().Depth() > 0 {
		return 0, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total++
	m.released.Index++
	m.touch()
	return m.total, true
}
