package rdma

import (
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// wakeEarly is how long before its turn a paced thread stops sleeping, since a late
// timer would count as latency.
const wakeEarly = 3 * time.Millisecond

// timeEach runs a latency test at a client with --rate or --timestamps. A request that
// cannot leave when it is due does not move those after it, and its wait is part of its
// sample. So a stall shows in every request that it holds up.
func (r *round) timeEach() error {
	l := &r.lanes[0]
	writes, legs := r.opts.Test.Verb == spec.Write, time.Duration(r.opts.Legs())
	mark, dev := r.newMarker(), r.pd.Device()
	// The threads' turns are spread evenly over a period.
	first := spec.Nanoseconds(time.Since(r.start)) + r.Period*spec.Nanoseconds(r.thread)/spec.Nanoseconds(r.opts.Threads)
	for turn := spec.Count(1); turn <= r.Messages; turn++ {
		due := time.Duration(first + r.Period*spec.Nanoseconds(turn-1))
		posted, over, err := r.waitUntil(due)
		if err != nil {
			return err
		}
		if over && turn > 1 {
			break
		} else if over {
			r.Messages = turn // The data check needs one message.
		}
		var waited time.Duration
		if r.Period > 0 {
			waited = max(0, posted-due)
		}
		if writes {
			mark.set(turn)
		}
		if r.opts.Timestamps {
			posted = dev.Clock()
		}
		if err := l.post(1); err != nil {
			return err
		}
		answered, err := r.awaitAnswer(turn, &mark)
		if err != nil {
			return err
		}
		if r.opts.Test.PingPong() && r.received < turn {
			break // perftest has stopped by its own clock.
		}
		if turn > r.idleTurns {
			// The summary divides by the legs, and must leave the wait whole.
			r.samples.Record(legs*waited + max(0, answered-posted))
			if r.idleTurns > 0 {
				r.timed = time.Since(r.start) - time.Duration(first)
			}
		} else {
			first = spec.Nanoseconds(time.Since(r.start))
		}
		r.own.Messages = turn
		if err := r.chores(l, writes); err != nil {
			return err
		}
	}
	r.expected = r.received
	return r.drain(l)
}

// waitUntil returns the time since the start, once that is due or the span is over.
func (r *round) waitUntil(due time.Duration) (now time.Duration, over bool, err error) {
	for {
		if r.halt.Load() {
			over, err = r.attend()
		}
		now = time.Since(r.start)
		if now >= due || over || err != nil {
			r.spins = 0
			return now, over, err
		}
		if due-now > wakeEarly {
			time.Sleep(min(due-now-wakeEarly, sleepTick))
		} else if r.spin() {
			r.giveWay()
		} else if _, err := r.mr.Load64(0); err != nil { // This keeps the device polled.
			return now, false, err
		}
	}
}

// awaitAnswer returns when the turn ended: with --timestamps by the device's clock, and
// else since the start.
func (r *round) awaitAnswer(turn spec.Count, mark *marker) (time.Duration, error) {
	if r.opts.Test.Verb == spec.Write {
		err := r.watch(turn, mark)
		return time.Since(r.start), err
	}
	fetches := r.opts.Test.Fetches()
	for fetches || turn <= r.expected {
		n, err := r.reap()
		if n == 0 && err == nil && r.spin() {
			err = r.rest()
		}
		if err != nil {
			return 0, err
		}
		for i := range r.wcs[:n] {
			if wc := &r.wcs[i]; !fetches && wc.Op != verbs.OpRecv {
				continue
			} else if r.opts.Timestamps {
				return wc.Timestamp, nil
			}
			return time.Since(r.start), nil
		}
	}
	return 0, nil
}
