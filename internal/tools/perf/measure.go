package perf

import (
	"context"
	"time"
)

const (
	warmUpMessages = 1000
	warmUpBytes    = 64 << 20

	stallTimeout = 30 * time.Second
	lossTimeout  = 5 * time.Second
	// Waits grow with the work, at rates that no working path falls below.
	slowestBytesPerSecond    = 1e6
	slowestMessagesPerSecond = 100
	longestWait              = 365 * 24 * time.Hour
)

// measure warms up, and then runs the test for one size. Against perftest, which
// counts messages, there is no warm-up.
func (e *end) measure(ctx context.Context, size int) (result, error) {
	o := e.opts
	for q, l := range e.lanes {
		q.buildSends(l, size)
	}
	test := plan{size: size, messages: count(o.Iterations), span: o.Duration, period: o.period()}
	if o.Duration > 0 {
		test.messages = endless
	}
	if e.x.weft {
		few := min(test.messages, count(max(2, min(e.warmUp/o.Threads, warmUpBytes/o.allQPs()/size))))
		if _, err := e.runRounds(ctx, plan{size: size, messages: few}, nil); err != nil {
			return result{}, err
		}
	}
	meter := e.startMeter(test)
	defer meter.stop()
	return e.runRounds(ctx, test, meter)
}

// A plan says what to post on each QP.
type plan struct {
	size     int
	messages count         // or endless
	span     time.Duration // unless it is zero, when to stop posting
	period   nanoseconds   // unless it is zero, from one request to the next
}

func (e *end) runRounds(ctx context.Context, p plan, meter *meter) (result, error) {
	o := e.opts
	res := result{size: p.size, threads: make([]result, o.Threads)}
	samples := make([]*histogram, o.Threads)
	if o.Test.Kind == Latency && o.posts(e.role) {
		for i := range samples {
			samples[i] = new(histogram)
		}
	}
	deadline := time.Now().Add(p.span)
	for left := p.messages; left > 0; {
		offer, each := left, p
		if o.Verify {
			offer, each.span = min(left, e.window()), 0
			if p.span > 0 && left < p.messages && time.Now().After(deadline) {
				offer = 0
			}
		}
		t := e.newTeam(each, samples)
		meter.watch(t, res.messages())
		played, err := t.play(ctx, offer)
		if err != nil {
			return res, err
		}
		if played == 0 {
			break
		}
		left -= played
		res.add(t)
	}
	if o.samples(e.role) {
		res.describe(samples, o)
	}
	if o.Threads == 1 {
		res.threads = nil
	}
	return res, nil
}

func (e *end) newTeam(p plan, samples []*histogram) *team {
	e.rounds++
	t := &team{x: e.x}
	for i, q := range e.threads {
		t.rounds = append(t.rounds, &round{
			queues: q, plan: p, x: e.x, team: t, thread: i, number: e.rounds*maxThreads + uint64(i),
			stall: e.stall(p.size) + time.Duration(p.period), samples: samples[i], waiter: newWaiter(e.crowded),
		})
	}
	return t
}

// window is the most messages on each QP in a round of --verify. Where a message
// that finds no receive is lost, each has one waiting.
func (e *end) window() count {
	q := e.threads[0]
	if q.rxDepth > 0 && e.opts.lossy() {
		return count(min(q.layout.slots, q.rxDepth))
	}
	return count(q.layout.slots)
}

// stall is the longest that a timed loop waits for progress.
func (e *end) stall(size int) time.Duration {
	if e.opts.Test.Kind == Latency && e.opts.lossy() {
		return e.lossTimeout + slowest(2, size)
	}
	return stallTimeout + slowest(float64(e.tuning.cqMod*e.opts.allQPs()), size)
}

// patience is the longest that an end waits for its peer to finish a size. The
// options of a perftest peer are unknown, so there TCP's keep-alive is the bound.
func (e *end) patience(size int) time.Duration {
	o := e.opts
	switch {
	case !e.x.weft:
		return longestWait
	case o.Duration > 0:
		return setUpTimeout + o.Duration + slowest(float64(o.TxDepth*o.allQPs()), size)
	}
	paced := time.Duration(min(float64(o.Iterations)*float64(o.period()), float64(longestWait)))
	return setUpTimeout + paced + slowest(float64(o.Iterations)*float64(o.allQPs()), size)
}

func slowest(messages float64, size int) time.Duration {
	seconds := messages * (1.0/slowestMessagesPerSecond + float64(size)/slowestBytesPerSecond)
	return time.Duration(min(seconds, longestWait.Seconds()) * float64(time.Second))
}
