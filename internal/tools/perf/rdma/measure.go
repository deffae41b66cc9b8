package rdma

import (
	"context"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// measure warms up, and then runs the test for one size. Against perftest, which
// counts messages, there is no warm-up.
func (e *End) measure(ctx context.Context, size int) (report.Result, error) {
	o := e.Opts
	for q, l := range e.lanes {
		q.buildSends(l, size)
	}
	var warmUp spec.Count
	if e.Exchange.Weft {
		const warmUpBytes = 64 << 20
		warmUp = spec.Count(max(2, min(e.WarmUp/o.Threads, warmUpBytes/o.AllQPs()/size)))
	}
	return e.Measure(size, warmUp, func(p spec.Plan) (report.Result, error) { return e.runRounds(ctx, p) })
}

func (e *End) runRounds(ctx context.Context, p spec.Plan) (report.Result, error) {
	o := e.Opts
	res := report.Result{Size: p.Size, Threads: make([]report.Result, o.Threads)}
	samples := make([]*report.Histogram, o.Threads)
	if o.Test.Kind == spec.Latency && o.Posts(e.Role) {
		for i := range samples {
			samples[i] = new(report.Histogram)
		}
	}
	deadline := time.Now().Add(p.Span)
	for left := p.Messages; left > 0; {
		offer, each := left, p
		if o.Verify {
			offer, each.Span = min(left, e.burst()), 0
			if p.Span > 0 && left < p.Messages && time.Now().After(deadline) {
				offer = 0
			}
		}
		t := e.newTeam(each, samples)
		before := res.Messages()
		e.Meter.Follow(func() spec.Count { return before + t.progress() })
		played, err := t.play(ctx, offer)
		if err != nil {
			return res, err
		}
		if played == 0 {
			break
		}
		left -= played
		res.Add(t.flows())
	}
	if o.Samples(e.Role) {
		res.Describe(o, samples...)
	}
	if o.Threads == 1 {
		res.Threads = nil
	}
	return res, nil
}

func (e *End) newTeam(p spec.Plan, samples []*report.Histogram) *team {
	e.Rounds++
	t := &team{x: e.Exchange}
	for i, q := range e.threads {
		t.rounds = append(t.rounds, &round{
			queues: q, Plan: p, x: e.Exchange, team: t, thread: i, number: e.Rounds*spec.MaxThreads + uint64(i),
			stall: e.stall(p.Size) + time.Duration(p.Period), samples: samples[i], waiter: newWaiter(q.crowded),
		})
	}
	return t
}

// burst is the most messages on each QP in a round of --verify. Where a message
// that finds no receive is lost, each has one waiting.
func (e *End) burst() spec.Count {
	q := e.threads[0]
	if q.rxDepth > 0 && e.Opts.Lossy() {
		return spec.Count(min(q.layout.slots, q.rxDepth))
	}
	return spec.Count(q.layout.slots)
}

// stall is the longest that a timed loop waits for progress.
func (e *End) stall(size int) time.Duration {
	if e.Opts.Test.Kind == spec.Latency && e.Opts.Lossy() {
		return e.LossTimeout + harness.Slowest(2, size)
	}
	return harness.StallTimeout + harness.Slowest(float64(e.tuning.cqMod*e.Opts.AllQPs()), size)
}
