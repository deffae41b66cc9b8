// Package report holds the results of weft perf, and prints them: as perftest's table, as JSON,
// and as a line of progress meanwhile. Only [Histogram.Record] runs in a timed loop.
package report

import (
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// PerSecond is a rate of messages.
type PerSecond float64

func RateOf(messages spec.Count, elapsed time.Duration) PerSecond {
	if elapsed <= 0 {
		return 0
	}
	return PerSecond(float64(messages) / elapsed.Seconds())
}

// Flow is the requests that one end posted.
type Flow struct {
	Messages spec.Count
	Lost     spec.Count // So many of them did not arrive.
	Elapsed  time.Duration
	Peak     PerSecond
}

func (f *Flow) add(g Flow) {
	f.Messages += g.Messages
	f.Lost += g.Lost
	f.Elapsed += g.Elapsed
	f.Peak = max(f.Peak, g.Peak)
}

// Rate counts only the messages that arrived.
func (f Flow) Rate() PerSecond { return RateOf(f.Messages-f.Lost, f.Elapsed) }

// PeakRate is the average where messages were lost, as nobody knows when.
func (f Flow) PeakRate() PerSecond {
	if f.Lost > 0 {
		return f.Rate()
	}
	return max(f.Peak, f.Rate())
}

// Result is the outcome for one size.
type Result struct {
	Size      int
	Flows     [2]Flow    // The index is the role that posted them.
	Latencies *Latencies // It is nil unless this end took samples.
	bins      []Bin      // Only --histogram fills it.
	Threads   []Result   // Each thread has its share here, if there are several.
}

func (res *Result) Messages() spec.Count {
	return max(res.Flows[spec.Server].Messages, res.Flows[spec.Client].Messages)
}

// Add counts a round, given the flows of each thread.
func (res *Result) Add(threads [][2]Flow) {
	for from := range res.Flows {
		var all Flow
		var longest time.Duration
		for i, flows := range threads {
			res.Threads[i].Flows[from].add(flows[from])
			all.add(flows[from])
			longest = max(longest, flows[from].Elapsed)
		}
		all.Elapsed = longest // The threads started together.
		if len(threads) > 1 {
			all.Peak = 0 // The threads' peaks need not have come together.
		}
		res.Flows[from].add(all)
	}
}

// Describe sums up the samples of each thread, and merges them into the first's.
func (res *Result) Describe(o *spec.Options, samples ...*Histogram) {
	for i := range res.Threads {
		res.Threads[i].Latencies = samples[i].summary(o.Legs())
	}
	all := samples[0]
	for _, h := range samples[1:] {
		all.merge(h)
	}
	res.Latencies = all.summary(o.Legs())
	if o.Histogram {
		res.bins = all.bins(o.Legs())
	}
}

// Bandwidth converts a rate to the table's unit: MiB or 10^9 bits a second.
func Bandwidth(rate PerSecond, size int, gbits bool) float64 {
	if gbits {
		return float64(rate) * float64(size) * 8 / 1e9
	}
	return float64(rate) * float64(size) / (1 << 20)
}
