package store

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/waypost-bus/waypost/bus/message"
)

const (
	zoneMessages = 4096
	zoneBytes    = 8 << 20
	manyZones    = 4096 // beyond this, size alone starts no zone
	zoneSpans    = 8
	spanGap      = 50 // milliseconds
)

// zones says which stretches of a stream can hold a Bus-Id. An id starts with
// its time, and neighbours were mostly sent at about the same time, or at a few
// such times where flows merge. So a few bytes stand for thousands of messages.
type zones struct {
	all          []zone
	from         uint64 // what comes before it is already counted
	count, bytes int    // in the last zone
}

type zone struct {
	seq   uint64 // its first; it ends where the next starts
	spans []span // in order
}

// span is the first and last of some ids' times.
type span [2]int64

func (z *zones) add(seq uint64, m message.Message) {
	id, ok := m.ID()
	if !ok || seq < z.from {
		return
	}
	full := z.count >= zoneMessages || z.bytes >= zoneBytes && len(z.all) < manyZones
	if len(z.all) == 0 || full && seq > z.from {
		z.all, z.count, z.bytes = append(z.all, zone{seq: seq}), 0, 0
	}
	z.from, z.count, z.bytes = seq, z.count+1, z.bytes+m.Size()
	z.all[len(z.all)-1].add(id.UnixMilli())
}

func (z *zone) add(at int64) {
	i := 0
	for i < len(z.spans) && z.spans[i][1]+spanGap < at {
		i++
	}
	if i < len(z.spans) && at >= z.spans[i][0]-spanGap {
		z.spans[i] = span{min(z.spans[i][0], at), max(z.spans[i][1], at)}
		return
	}
	if z.spans = slices.Insert(z.spans, i, span{at, at}); len(z.spans) <= zoneSpans {
		return
	}
	nearest := 0
	for i := range zoneSpans {
		if z.spans[i+1][0]-z.spans[i][1] < z.spans[nearest+1][0]-z.spans[nearest][1] {
			nearest = i
		}
	}
	a, b := z.spans[nearest], z.spans[nearest+1]
	z.spans = slices.Replace(z.spans, nearest, nearest+2, span{min(a[0], b[0]), max(a[1], b[1])})
}

// stretch is a first and last sequence.
type stretch [2]uint64

// find returns the stretches that can hold id.
func (z *zones) find(id message.ID, last uint64) (found []stretch) {
	at := id.UnixMilli()
	for i, zone := range z.all {
		if slices.ContainsFunc(zone.spans, func(s span) bool { return s[0] <= at && at <= s[1] }) {
			if found = append(found, stretch{zone.seq, last}); i+1 < len(z.all) {
				found[len(found)-1][1] = z.all[i+1].seq - 1
			}
		}
	}
	return found
}

// save forgets the zones before floor, and packs the rest. Each is its sequence,
// a count of spans and their times, as varints that give the step from the one before.
func (z *zones) save(floor uint64) (b []byte) {
	for len(z.all) > 1 && z.all[1].seq <= floor {
		z.all = z.all[1:]
	}
	var seq, at int64
	for _, zone := range z.all {
		b = binary.AppendVarint(binary.AppendVarint(b, int64(zone.seq)-seq), int64(len(zone.spans)))
		for _, s := range zone.spans {
			b, at = binary.AppendVarint(binary.AppendVarint(b, s[0]-at), s[1]-s[0]), s[1]
		}
		seq = int64(zone.seq)
	}
	return b
}

func (z *zones) load(cp *checkpoint) (err error) {
	r := bytes.NewReader(cp.Zones)
	step := func(from int64) int64 {
		n, failure := binary.ReadVarint(r)
		if failure != nil {
			err = damaged("a checkpoint cannot be read")
		}
		return from + n
	}
	for seq, at := int64(0), int64(0); r.Len() > 0 && err == nil; {
		seq = step(seq)
		zone := zone{seq: uint64(seq)}
		for range min(step(0), zoneSpans) {
			start := step(at)
			at = step(start)
			zone.spans = append(zone.spans, span{start, at})
		}
		z.all = append(z.all, zone)
	}
	z.from = cp.Last + 1
	return err
}
