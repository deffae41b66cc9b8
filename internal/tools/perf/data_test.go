package perf

import (
	"bytes"
	"math"
	"testing"
	"time"
)

func TestPatternFindsEveryWrongBit(t *testing.T) {
	p := patternOf(1, client, 0, 0)
	for size := 1; size <= 25; size++ {
		msg := make([]byte, size)
		if p.mismatch(msg) != 0 {
			t.Errorf("%d zeros pass for a message", size)
		}
		p.fill(msg)
		for bit := range 8 * size {
			msg[bit/8] ^= 1 << (bit % 8)
			if got := p.mismatch(msg); got != bit/8 {
				t.Errorf("size %d, bit %d: mismatch at %d", size, bit, got)
			}
			msg[bit/8] ^= 1 << (bit % 8)
		}
		if got := p.mismatch(msg); got != -1 {
			t.Errorf("size %d: a right message mismatches at %d", size, got)
		}
	}
}

func TestPatternsDiffer(t *testing.T) {
	seen := map[uint64]bool{}
	for i := range 4 * 2 * 4 * maxSlots {
		seen[patternOf(uint64(i%4), role(i/4%2), i/8%4, i/32).word(0)] = true
	}
	if len(seen) != 4*2*4*maxSlots {
		t.Errorf("only %d distinct patterns", len(seen))
	}
}

func TestCutShort(t *testing.T) {
	p, whole := patternOf(1, client, 0, 0), make([]byte, 600)
	p.fill(whole)
	cut := append(bytes.Clone(whole[:256]), make([]byte, 344)...)
	holed := append(bytes.Clone(cut[:512]), whole[512:]...)
	if p.cutShort(whole) || !p.cutShort(cut) || !p.cutShort(make([]byte, 600)) || p.cutShort(holed) {
		t.Error("only a message whose tail is missing counts as cut short")
	}
}

func TestHistogramBuckets(t *testing.T) {
	for _, d := range []time.Duration{0, 1, 2047, 2048, 2049, 4097, time.Millisecond, time.Hour, math.MaxInt64} {
		bucket := bucketOf(d)
		floor := bucketFloor(bucket)
		if bucket >= len(histogram{}.buckets) || floor > d || d-floor > d/1024 || d < 2048 && floor != d {
			t.Errorf("%d falls in bucket %d, which starts at %d", d, bucket, floor)
		}
	}
}

func TestHistogramSummary(t *testing.T) {
	var h histogram
	for d := time.Duration(2000); d > 0; d -= 2 {
		h.record(d)
	}
	got := *h.summary(2)
	got.stdev = nanoseconds(math.Round(float64(got.stdev)))
	if want := (latencies{Min: 1, P50: 500, P99: 990, P999: 999, Max: 1000, Mean: 500.5, stdev: 289}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
