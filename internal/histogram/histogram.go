// Package histogram counts durations, cheaply enough for every message.
package histogram

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Each bucket ends at four times the one before, from about 1 µs to about 5 hours.
const (
	buckets   = 18
	firstBits = 10
)

// Histogram is safe for concurrent use, and its zero value is empty.
type Histogram struct {
	counts [buckets + 1]atomic.Uint64
	micros atomic.Uint64
}

// Add counts n durations of d.
func (h *Histogram) Add(d time.Duration, n int) {
	d = max(d, 0)
	h.counts[min(buckets, (bits.Len64(uint64(d)>>firstBits)+1)/2)].Add(uint64(n))
	h.micros.Add(uint64(n) * uint64((d+time.Microsecond/2)/time.Microsecond))
}

// Read returns the count, the sum in seconds, and the count up to each bound in seconds.
func (h *Histogram) Read() (count uint64, sum float64, upTo map[float64]uint64) {
	upTo = make(map[float64]uint64, buckets)
	for i := range buckets {
		count += h.counts[i].Load()
		upTo[time.Duration(1<<(firstBits+2*i)).Seconds()] = count
	}
	return count + h.counts[buckets].Load(), float64(h.micros.Load()) / 1e6, upTo
}
