package perf

import (
	"fmt"
	"time"
)

// perSecond is a rate of messages.
type perSecond float64

func rateOf(messages count, elapsed time.Duration) perSecond {
	if elapsed <= 0 {
		return 0
	}
	return perSecond(float64(messages) / elapsed.Seconds())
}

// flow is the requests that one end posted.
type flow struct {
	messages count
	lost     count // of those
	elapsed  time.Duration
	peak     perSecond
}

func (f *flow) add(g flow) {
	f.messages += g.messages
	f.lost += g.lost
	f.elapsed += g.elapsed
	f.peak = max(f.peak, g.peak)
}

// addBeside adds a flow that started at the same time.
func (f *flow) addBeside(g flow) {
	elapsed := max(f.elapsed, g.elapsed)
	f.add(g)
	f.elapsed = elapsed
}

// rate counts only the messages that arrived.
func (f flow) rate() perSecond { return rateOf(f.messages-f.lost, f.elapsed) }

// peakRate is the average where messages were lost, as nobody knows when.
func (f flow) peakRate() perSecond {
	if f.lost > 0 {
		return f.rate()
	}
	return max(f.peak, f.rate())
}

// result is the outcome for one size.
type result struct {
	size      int
	flows     [2]flow    // by the role that posted them
	latencies *latencies // nil unless this end took samples
	bins      []bin      // with --histogram
	threads   []result   // each thread's share, if there are several
}

func (res *result) messages() count {
	return max(res.flows[server].messages, res.flows[client].messages)
}

// add counts a round of each thread.
func (res *result) add(t *team) {
	var all [2]flow
	for i, r := range t.rounds {
		var flows [2]flow
		flows[t.x.role], flows[t.x.role.other()] = r.own, r.theirs
		for from, f := range flows {
			res.threads[i].flows[from].add(f)
			all[from].addBeside(f)
		}
	}
	for from, f := range all {
		if len(t.rounds) > 1 {
			f.peak = 0 // the threads' peaks need not have come together
		}
		res.flows[from].add(f)
	}
}

// describe sums up each thread's samples, and merges them into the first's.
func (res *result) describe(samples []*histogram, o *Options) {
	all := samples[0]
	for i, h := range samples {
		res.threads[i].latencies = h.summary(o.legs())
		if h != all {
			all.merge(h)
		}
	}
	res.latencies = all.summary(o.legs())
	if o.Histogram {
		res.bins = all.bins(o.legs())
	}
}

// bandwidth converts a rate to the table's unit: MiB or 10^9 bits a second.
func bandwidth(rate perSecond, size int, gbits bool) float64 {
	if gbits {
		return float64(rate) * float64(size) * 8 / 1e9
	}
	return float64(rate) * float64(size) / (1 << 20)
}

func (f flow) report(size int, gbits bool) report {
	return report{
		size: uint64(size), iterations: uint64(f.messages),
		peak: bandwidth(f.peakRate(), size, gbits), average: bandwidth(f.rate(), size, gbits),
		mpps: float64(f.rate()) / 1e6,
	}
}

// flow works from the message rate, the one figure whose unit is known.
func (r report) flow() (flow, error) {
	if r.iterations == 0 {
		return flow{}, nil
	}
	seconds, peak := float64(r.iterations)/(r.mpps*1e6), r.mpps*1e6*r.peak/r.average
	// The comparisons are false for a NaN.
	if r.size <= 1<<31 && seconds > 0 && seconds < 1e9 && peak >= 0 && peak < 1e15 {
		return flow{messages: count(r.iterations), elapsed: time.Duration(seconds * 1e9), peak: perSecond(peak)}, nil
	}
	return flow{}, fmt.Errorf("the peer reports %d messages of %d bytes at %g Mpps, which cannot be: run the same test with the same options at both ends", r.iterations, r.size, r.mpps)
}
