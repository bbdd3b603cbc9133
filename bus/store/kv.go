package store

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/runtime/kv"
)

// kvSlack is how much the log may hold beyond twice what the buckets do.
const kvSlack = 16 << 20

// KV is every bucket: a log of writes on JetStream, and in memory what they come
// to. It is a target of journals like any other point. Now and then it writes all
// its keys again, and lets the log before that go.
type KV struct {
	packed
	kv.Buckets

	absorbing sync.Mutex
	owed      sync.Map // the journals that may hold writes which are not here

	// Guarded by writing.
	logged     int
	compacting bool
	damage     error
}

func (k *KV) load(cp *checkpoint) (uint64, error) {
	k.added = func(r record) {
		for i := 0; i < len(r.Entries) && !k.compacting; i++ {
			if k.Apply(r.Entries[i].Msg.Body) != nil {
				k.damage = damaged("record %d cannot be read", r.seq)
			}
		}
		k.logged += r.size
	}
	err := k.loadCounts(cp)
	k.large = false // most records are small, and there may be very many
	return max(cp.Released.Seq, 1), err
}

func (k *KV) save(cp *checkpoint) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.saveCounts(cp)
	return nil
}

func (k *KV) rescanned(context.Context) error {
	k.store.keeper.watch(&k.point) // a stop may have come before an old log was purged
	return k.damage
}

func (k *KV) room(bool) int                  { return math.MaxInt }
func (k *KV) sources() []flow.Source         { return nil }
func (k *KV) look(*view, string)             {}
func (k *KV) drop(string, *roaring64.Bitmap) {}

// Depth implements Point. Keys are not messages.
func (k *KV) Depth() int { return 0 }

// Lock is that of kv.Buckets, and leaves no write in doubt.
func (k *KV) Lock(ctx context.Context, buckets []string) (unlock func(), err error) {
	if unlock, err = k.Buckets.Lock(ctx, buckets); err != nil {
		return nil, err
	}
	if err := k.CatchUp(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// CatchUp makes the writes that failed rounds stored after all.
func (k *KV) CatchUp(ctx context.Context) error {
	if k.failure.String() != "" {
		if _, err := k.ownCursor(ctx, message.SourceID{}); err != nil {
			return err
		}
	}
	for j := range k.owed.Range {
		if err := k.absorb(ctx, j.(*Journal)); err != nil { //nolint:errcheck // nothing else is stored
			return err
		}
	}
	return nil
}

// absorb makes the writes that a journal holds. Only one journal at a time has
// any for one bucket, so their order is never in question.
func (k *KV) absorb(ctx context.Context, j *Journal) error {
	k.absorbing.Lock()
	defer k.absorbing.Unlock()
	if _, err := j.ownCursor(ctx, message.SourceID{}); err != nil && !j.isRemoved() { // which rescans it
		return err
	}
	j.mu.Lock()
	lane := j.lanes[message.KV]
	j.mu.Unlock()
	for lane != nil && lane.Depth() > 0 {
		cursor, err := k.ownCursor(ctx, lane.ID())
		if lane.Release(cursor); err == nil && lane.Depth() > 0 {
			var entries []message.Entry
			if entries, err = lane.Read(ctx, cursor, GroupBytes); err == nil {
				_, err = k.Append(ctx, lane.ID(), entries)
			}
		}
		if err != nil {
			return err
		}
	}
	k.owed.Delete(j)
	return k.compact(ctx)
}

// Write makes an operator's writes to one bucket, and with replace deletes its other keys.
func (k *KV) Write(ctx context.Context, bucket string, writes []kv.Write, replace bool) error {
	unlock, err := k.Lock(ctx, []string{bucket})
	if err != nil {
		return err
	}
	defer unlock()
	if replace {
		kept := make(map[string]bool, len(writes))
		for _, w := range writes {
			kept[w.Name] = true
		}
		for _, w := range k.Copy(bucket) {
			if !kept[w.Name] {
				writes = append(writes, kv.Write{Key: w.Key})
			}
		}
	}
	_, before := k.Size(bucket)
	size := before
	for _, w := range writes {
		size += w.Size() - kv.Write{Key: w.Key, Value: k.Get(w.Key)}.Size()
	}
	if size > max(before, kv.MaxBucket) {
		return fmt.Errorf("bucket %q would take %d MiB; the limit is %d MiB", bucket, size>>20, kv.MaxBucket>>20)
	}
	if err := k.Load(ctx, writes); err != nil {
		return err
	}
	return k.compact(ctx)
}

// Load makes writes whose buckets nothing else is writing to.
func (k *KV) Load(ctx context.Context, writes []kv.Write) error {
	for chunk := range kv.Chunks(slices.Values(writes), GroupBytes) {
		k.writing.Lock()
		err := k.log(ctx, chunk)
		if k.writing.Unlock(); err != nil {
			return err
		}
	}
	return nil
}

// log needs writing held.
func (k *KV) log(ctx context.Context, writes []byte) error {
	if err := k.refresh(ctx); err != nil {
		return err
	}
	return k.commit(message.SourceID{}, message.Position{}, func() error {
		_, err := k.write(ctx, message.SourceID{}, []message.Entry{{Msg: message.Message{Body: writes}}})
		return err
	})
}

func (k *KV) compact(ctx context.Context) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	if k.logged < kvSlack || k.logged < kvSlack+2*k.live() {
		return nil
	}
	if err := k.log(ctx, nil); err != nil { // so that the new log has a start even if there are no keys
		return err
	}
	start, before := k.last, k.logged
	k.compacting = true
	defer func() { k.compacting = false }()
	for chunk := range kv.Chunks(k.everything(), GroupBytes) {
		if err := k.log(ctx, chunk); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.released.Seq, k.logged = start, k.logged-before
	k.touch()
	return nil
}

// live is about how large a new log would be.
func (k *KV) live() (size int) {
	for _, name := range k.Names() {
		keys, bytes := k.Size(name)
		size += bytes + keys*len(name)
	}
	return size
}

func (k *KV) everything() iter.Seq[kv.Write] { return slices.Values(k.Copy(k.Names()...)) }
