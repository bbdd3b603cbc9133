// Package kv holds buckets in memory, and each message's reads and writes of
// them. Messages run without locks. When they are committed, in order, what each
// read is checked, and one that saw anything out of date is run again.
package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Limits, in bytes.
const (
	MaxKey    = 1 << 10
	MaxValue  = 1 << 20
	MaxBucket = 512 << 20
	// keyCost is what a key takes in memory beyond its bytes.
	keyCost = 64
)

// Key names a value.
type Key struct{ Bucket, Name string }

// Value is what a key holds. The zero value is nothing.
type Value struct {
	Text  string
	Found bool
}

// Write sets a key, or with no Value deletes it.
type Write struct {
	Key
	Value
}

// Check reports why w is beyond a limit.
func (w Write) Check() error {
	switch {
	case w.Name == "":
		return errors.New("a key cannot be empty")
	case len(w.Name) > MaxKey:
		return fmt.Errorf("a key of %d bytes is over the limit of %d", len(w.Name), MaxKey)
	case len(w.Text) > MaxValue:
		return fmt.Errorf("a value of %d bytes is over the limit of %d", len(w.Text), MaxValue)
	}
	return nil
}

// Size is how much of its bucket's limit w takes.
func (w Write) Size() int {
	if !w.Found {
		return 0
	}
	return len(w.Name) + len(w.Text) + keyCost
}

// AppendTo packs w as three fields: bucket, key, and "" or else "=" and the value.
func (w Write) AppendTo(f abi.Fields) abi.Fields {
	if f = abi.AppendField(abi.AppendField(f, w.Bucket), w.Name); !w.Found {
		return abi.AppendField(f, "")
	}
	return abi.AppendField(f, "="+w.Text)
}

// Unpack gives visit each write that AppendTo packed.
func Unpack(f abi.Fields, visit func(Write)) error {
	var w Write
	for len(f) > 0 {
		var bucket, name, value []byte
		var ok bool
		if f, ok = f.Scan(&bucket, &name, &value); !ok {
			return errors.New("the keys and values cannot be read")
		}
		if w.Bucket != string(bucket) {
			w.Bucket = string(bucket)
		}
		w.Name, w.Value = string(name), Value{string(value[min(1, len(value)):]), len(value) > 0}
		visit(w)
	}
	return nil
}

// Read is Unpack for writes from outside, which it checks.
func Read(f abi.Fields) (writes []Write, bad error) {
	err := Unpack(f, func(w Write) { writes, bad = append(writes, w), cmp.Or(bad, w.Check()) })
	return writes, cmp.Or(err, bad)
}

// Chunks packs writes into pieces of about size bytes.
func Chunks(writes iter.Seq[Write], size int) iter.Seq[abi.Fields] {
	return func(yield func(abi.Fields) bool) {
		var chunk abi.Fields
		for w := range writes {
			if chunk = w.AppendTo(chunk); len(chunk) >= size {
				if !yield(chunk) {
					return
				}
				chunk = nil
			}
		}
		if len(chunk) > 0 {
			yield(chunk)
		}
	}
}

// Buckets is the committed state. It is safe for concurrent use, and its zero value is empty.
type Buckets struct {
	mu      sync.RWMutex
	buckets map[string]*bucket
	locks   sync.Map // a chan struct{} for each bucket
}

type bucket struct {
	values map[string]string
	size   int
}

// Get returns a committed value.
func (b *Buckets) Get(k Key) (v Value) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if bucket := b.buckets[k.Bucket]; bucket != nil {
		v.Text, v.Found = bucket.values[k.Name]
	}
	return v
}

// Size returns how many keys a bucket has, and how much of MaxBucket they take.
func (b *Buckets) Size(name string) (keys, bytes int) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if bucket := b.buckets[name]; bucket != nil {
		return len(bucket.values), bucket.size
	}
	return 0, 0
}

// Names lists the buckets that have keys.
func (b *Buckets) Names() []string {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Sorted(maps.Keys(b.buckets))
}

// Copy returns all that some buckets hold at one moment, in no order.
func (b *Buckets) Copy(names ...string) (all []Write) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, name := range names {
		if bucket := b.buckets[name]; bucket != nil {
			all = slices.Grow(all, len(bucket.values))
			for key, text := range bucket.values {
				all = append(all, Write{Key{name, key}, Value{text, true}})
			}
		}
	}
	return all
}

// Apply makes packed writes, which readers see all at once.
func (b *Buckets) Apply(writes abi.Fields) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buckets == nil {
		b.buckets = map[string]*bucket{}
	}
	return Unpack(writes, func(w Write) {
		in := b.buckets[w.Bucket]
		if in == nil {
			in = &bucket{values: map[string]string{}}
			b.buckets[w.Bucket] = in
		}
		old := Write{Key: w.Key}
		old.Text, old.Found = in.values[w.Name]
		if in.size += w.Size() - old.Size(); w.Found {
			in.values[w.Name] = w.Text
		} else if delete(in.values, w.Name); len(in.values) == 0 {
			delete(b.buckets, w.Bucket)
		}
	})
}

// Replace makes the keys those of other, which must not be used again.
func (b *Buckets) Replace(other *Buckets) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.buckets = other.buckets
}

// Put is Apply for writes that are not packed.
func (b *Buckets) Put(writes []Write) {
	for chunk := range Chunks(slices.Values(writes), MaxValue) {
		_ = b.Apply(chunk) // it has just been packed
	}
}

// Lock makes the caller the only writer of some buckets, whose names are in order. Callers take turns.
func (b *Buckets) Lock(ctx context.Context, names []string) (unlock func(), err error) {
	var held []chan struct{}
	unlock = func() {
		for _, lock := range held {
			<-lock
		}
	}
	for _, name := range names {
		stored, _ := b.locks.LoadOrStore(name, make(chan struct{}, 1))
		lock, _ := stored.(chan struct{})
		select {
		case lock <- struct{}{}:
			held = append(held, lock)
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		}
	}
	return unlock, nil
}
