package rdma

import (
	"time"

	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// stream keeps every send queue full until the round's requests are complete.
func (r *round) stream() error {
	list, depth := spec.Count(r.opts.PostList), spec.Count(r.txDepth)
	total := r.Messages * spec.Count(len(r.lanes))
	// The peak is taken over stretches long enough to hide the clock's cost and the
	// depth of the queues.
	stretch := max(8*depth*spec.Count(len(r.lanes)), spec.Count(1<<20/r.Size))
	var posted, stretchFrom spec.Count
	stretchStart := r.start

	for r.completed < total {
		for i := range r.lanes {
			l := &r.lanes[i]
			for !r.halt.Load() {
				n := min(list, l.end-l.posted)
				if n == 0 || l.posted+n-l.completed > depth {
					break
				}
				if l.posted+n > l.credit {
					if err := r.credit.ask(r.ctx, l); err != nil {
						return err
					} else if l.posted+n > l.credit {
						break
					}
				}
				if err := l.post(int(n)); err != nil {
					return err
				}
				posted += n
			}
		}
		if r.halt.Load() {
			if over, err := r.attend(); err != nil {
				return err
			} else if !over {
				continue
			}
			if !r.x.Weft && r.opts.Test.Verb == spec.Send {
				break // perftest stops receiving by its own clock.
			}
			// One more on each lane, signalled, completes those before it.
			for i := range r.lanes {
				r.lanes[i].limit(1)
			}
			total = posted + spec.Count(len(r.lanes))
		}
		if err := r.pollAndRepost(); err != nil {
			return err
		}
		if r.completed >= stretchFrom+stretch {
			now := time.Now()
			r.own.Peak = max(r.own.Peak, report.RateOf(r.completed-stretchFrom, now.Sub(stretchStart)))
			stretchFrom, stretchStart = posted, now
		}
	}
	r.own.Messages = r.completed
	return nil
}

// receiveRest takes the sends that are still to come, and leaves every receive
// queue full for the next round.
func (r *round) receiveRest() error {
	for r.received < r.expected {
		if r.halt.Load() {
			if _, err := r.attend(); err != nil {
				return err
			}
		}
		if err := r.pollAndRepost(); err != nil {
			return err
		}
	}
	if !r.x.Weft && r.rxDepth > 0 {
		last := time.Now()
		if r.spins > r.restMask {
			last = r.quietSince
		}
		r.theirs = report.Flow{Messages: r.received, Elapsed: last.Sub(r.start)}
	}
	return r.repostOwing(1)
}

func (r *round) pollAndRepost() error {
	before := r.received
	if err := r.poll(); err != nil || r.received == before {
		return err
	}
	if r.grants {
		return r.credit.repostAndGrant(r.ctx, r.Messages)
	}
	return r.repostOwing(min(receiveList/2, r.rxDepth/4))
}

// repostOwing refills the receive queues that lack at least so many.
func (r *round) repostOwing(least int) error {
	for i := range r.lanes {
		if l := &r.lanes[i]; l.owed >= least {
			if err := l.repost(); err != nil {
				return err
			}
		}
	}
	return nil
}
