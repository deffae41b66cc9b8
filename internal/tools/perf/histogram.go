package perf

import (
	"math"
	"math/bits"
	"time"
)

// histogram is an HDR histogram, of 1,024 buckets for each power of two. It holds any
// number of durations in fixed memory: exactly up to 2 µs, and to 0.1% above that.
type histogram struct {
	total        count
	least, most  time.Duration
	sum, squares float64
	buckets      [(64 - precisionBits) << precisionBits]count
}

const precisionBits = 10

func bucketOf(d time.Duration) int {
	shift := max(0, bits.Len64(uint64(d))-precisionBits-1)
	return shift<<precisionBits + int(d>>shift)
}

// bucketFloor returns the least duration in the bucket.
func bucketFloor(bucket int) time.Duration {
	shift := max(0, bucket>>precisionBits-1)
	return time.Duration(bucket-shift<<precisionBits) << shift
}

func (h *histogram) record(d time.Duration) {
	if h.total == 0 || d < h.least {
		h.least = d
	}
	h.most = max(h.most, d)
	h.total++
	h.sum += float64(d)
	h.squares += float64(d) * float64(d)
	h.buckets[bucketOf(d)]++
}

func (h *histogram) merge(other *histogram) {
	if h.total == 0 || other.total > 0 && other.least < h.least {
		h.least = other.least
	}
	h.most = max(h.most, other.most)
	h.total += other.total
	h.sum += other.sum
	h.squares += other.squares
	for bucket, n := range other.buckets[:bucketOf(other.most)+1] {
		h.buckets[bucket] += n
	}
}

// quantile returns the least duration that so many thousandths of the samples do
// not exceed.
func (h *histogram) quantile(thousandths count) time.Duration {
	rank := (h.total*thousandths + 999) / 1000
	var seen count
	for bucket, n := range h.buckets[:bucketOf(h.most)] {
		if seen += n; seen >= rank {
			return max(h.least, bucketFloor(bucket))
		}
	}
	return h.most
}

// nanoseconds is a latency. Half a round trip need not be whole.
type nanoseconds float64

// latencies sums up a latency test.
type latencies struct {
	Min   nanoseconds `json:"min"`
	P50   nanoseconds `json:"p50"`
	P99   nanoseconds `json:"p99"`
	P999  nanoseconds `json:"p999"`
	Max   nanoseconds `json:"max"`
	Mean  nanoseconds `json:"mean"`
	stdev nanoseconds
}

// summary describes the samples, each of which spans so many legs.
func (h *histogram) summary(legs nanoseconds) *latencies {
	n := float64(max(1, h.total))
	mean := h.sum / n
	leg := func(d time.Duration) nanoseconds { return nanoseconds(d) / legs }
	return &latencies{
		Min: leg(h.least), P50: leg(h.quantile(500)), P99: leg(h.quantile(990)), P999: leg(h.quantile(999)), Max: leg(h.most),
		Mean:  nanoseconds(mean) / legs,
		stdev: nanoseconds(math.Sqrt(max(0, h.squares/n-mean*mean))) / legs,
	}
}
