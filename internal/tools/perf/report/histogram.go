package report

import (
	"math"
	"math/bits"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// Histogram is an HDR histogram, of 1,024 buckets for each power of two. It holds any
// number of durations in fixed memory: exactly up to 2 µs, and to 0.1% above that.
type Histogram struct {
	Total        spec.Count
	least, most  time.Duration
	Sum, squares float64
	buckets      [(64 - precisionBits) << precisionBits]spec.Count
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

// Record adds a sample. It allocates nothing.
func (h *Histogram) Record(d time.Duration) {
	if h.Total == 0 || d < h.least {
		h.least = d
	}
	h.most = max(h.most, d)
	h.Total++
	h.Sum += float64(d)
	h.squares += float64(d) * float64(d)
	h.buckets[bucketOf(d)]++
}

func (h *Histogram) merge(other *Histogram) {
	if h.Total == 0 || other.Total > 0 && other.least < h.least {
		h.least = other.least
	}
	h.most = max(h.most, other.most)
	h.Total += other.Total
	h.Sum += other.Sum
	h.squares += other.squares
	for bucket, n := range other.buckets[:bucketOf(other.most)+1] {
		h.buckets[bucket] += n
	}
}

// quantile returns the least duration that so many thousandths of the samples do
// not exceed.
func (h *Histogram) quantile(thousandths spec.Count) time.Duration {
	rank := (h.Total*thousandths + 999) / 1000
	var seen spec.Count
	for bucket, n := range h.buckets[:bucketOf(h.most)] {
		seen += n
		if seen >= rank {
			return max(h.least, bucketFloor(bucket))
		}
	}
	return h.most
}

// Latencies sums up a latency test.
type Latencies struct {
	Min   spec.Nanoseconds `json:"min"`
	P50   spec.Nanoseconds `json:"p50"`
	P99   spec.Nanoseconds `json:"p99"`
	P999  spec.Nanoseconds `json:"p999"`
	Max   spec.Nanoseconds `json:"max"`
	Mean  spec.Nanoseconds `json:"mean"`
	stdev spec.Nanoseconds
}

// summary describes the samples, each of which spans so many legs.
func (h *Histogram) summary(legs spec.Nanoseconds) *Latencies {
	n := float64(max(1, h.Total))
	mean := h.Sum / n
	leg := func(d time.Duration) spec.Nanoseconds { return spec.Nanoseconds(d) / legs }
	return &Latencies{
		Min: leg(h.least), P50: leg(h.quantile(500)), P99: leg(h.quantile(990)), P999: leg(h.quantile(999)), Max: leg(h.most),
		Mean:  spec.Nanoseconds(mean) / legs,
		stdev: spec.Nanoseconds(math.Sqrt(max(0, h.squares/n-mean*mean))) / legs,
	}
}

// Bin counts the samples above the previous bin, and up to Max.
type Bin struct {
	Max   spec.Nanoseconds `json:"max_ns"`
	Count spec.Count       `json:"count"`
}

// bins divides the samples' range in equal ratios.
func (h *Histogram) bins(legs spec.Nanoseconds) []Bin {
	var bins []Bin
	least, next := float64(max(1, h.least)), bucketOf(h.least)
	for i := 1; i <= maxBins && h.Total > 0; i++ {
		edge := time.Duration(least * math.Pow(float64(h.most)/least, float64(i)/maxBins))
		if i == maxBins {
			edge = h.most
		}
		last := bucketOf(min(edge, h.most))
		if last < next {
			continue
		}
		b := Bin{Max: spec.Nanoseconds(min(h.most, bucketFloor(last+1)-1)) / legs}
		for ; next <= last; next++ {
			b.Count += h.buckets[next]
		}
		bins = append(bins, b)
	}
	return bins
}
