package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
)

// checkSiblings asks the other partitions about claimed ids, since a repeat with no key may come
// to any. If one has stored or claimed any, it gives up the claims, and the caller must choose again.
func (p *point) checkSiblings(ctx context.Context, taken []*Send) (again bool, err error) {
	var ids []byte
	spec, _ := p.store.spec(p.name)
	for i := 0; i < len(taken) && len(spec.Siblings) > 0; i++ {
		if _, isHash := taken[i].ID.Key(); isHash && taken[i].Msg.Header.Get(message.HeaderKey) == "" {
			ids = append(ids, taken[i].ID[:]...)
		}
	}
	for _, name := range spec.Siblings {
		// One that is served here shares the table. To wait for one that is stranded would stop every partition.
		if len(ids) == 0 || err != nil || p.store.Serves(name) || p.store.Stranded(name) {
			continue
		}
		var known []byte
		if known, err = ask(ctx, p.store, askIDs, pointRequest{Point: name}, func() []byte { return ids }); len(known) > 0 {
			again, err = true, p.ids.addPacked(known[1:])
		}
	}
	if err != nil {
		err = fmt.Errorf("%w: another partition must say whether it has the same %s: %v", flow.ErrAway, message.HeaderMsgID, err) //nolint:errorlint // nothing was written
	}
	for i := 0; i < len(taken) && (again || err != nil); i++ {
		p.ids.unclaim(taken[i].ID)
	}
	return again, err
}

// serveIDs returns nothing if none is known here. Otherwise it returns a byte, and then those that are stored.
func (s *Store) serveIDs(req pointRequest, ids []byte) (known []byte, err error) {
	if !s.Serves(req.Point) || len(ids)%len(message.ID{}) != 0 {
		return nil, away(req.Point)
	}
	for id := range slices.Chunk(ids, len(message.ID{})) {
		original, state := s.ids.claim(message.ID(id), false)
		if known == nil && (state == idStored || state == idBeingStored) {
			known = []byte{1}
		}
		if state == idStored {
			known = binary.BigEndian.AppendUint64(append(known, original.id[:]...), original.number)
		}
	}
	return known, nil
}
