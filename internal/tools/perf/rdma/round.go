package rdma

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// round is the state of one thread's timed loop.
type round struct {
	*queues
	spec.Plan
	ctx    context.Context
	x      *perftest.Exchange
	team   *team
	thread int

	number  uint64        // No other round of the run has the same.
	stall   time.Duration // No wait may last longer.
	samples *report.Histogram
	// perftest calibrates its clock for 0.2 s before it answers a ping-pong. So the first
	// of those turns is not timed.
	idleTurns spec.Count
	timed     time.Duration // With --rate or --timestamps, it runs from the last idle turn to the last answer.

	// halt has the loops call attend. They read it in place of a clock and a context.
	halt  atomic.Bool
	over  atomic.Bool   // The span has passed.
	done  atomic.Uint64 // It counts messages, as of the last attend.
	start time.Time
	wcs   [64]verbs.WC

	completed          spec.Count // It counts the requests of all lanes.
	received, expected spec.Count // These count messages from the peer.
	own, theirs        report.Flow
	heard              bool // The peer's note has filled theirs.

	waiter
}

// run runs the timed loop, and trades counts with a Weft peer.
func (r *round) run() error {
	o, role := r.opts, r.role
	defer r.publish()
	for i := range r.lanes {
		l := &r.lanes[i]
		l.nextSend = 0
		l.begin, l.roundStart = l.posted, l.reposted
		l.limit(r.Messages)
	}
	if r.rxDepth > 0 || o.Test.PingPong() {
		r.expected = r.Messages * spec.Count(len(r.lanes))
	}
	defer context.AfterFunc(r.ctx, func() { r.halt.Store(true) })()
	defer r.stopSleeping()
	if r.Span > 0 && o.Leads(role) {
		defer time.AfterFunc(r.Span, func() {
			r.over.Store(true)
			r.halt.Store(true)
		}).Stop()
	}

	if r.start.IsZero() {
		r.start = time.Now()
	}
	if o.Posts(role) {
		if err := r.postAll(); err != nil {
			return err
		}
	}
	if r.x.Weft && o.Leads(role) {
		if err := r.team.tell(r.thread, perftest.Note{Stage: perftest.StagePosted, Messages: r.own.Messages, Elapsed: r.own.Elapsed, Peak: r.own.Peak}); err != nil {
			return err
		}
	}
	if err := r.receiveRest(); err != nil {
		return err
	}
	if r.awaitsNote() {
		return r.hearNote()
	}
	return nil
}

// attend answers halt. It reports the end of the span only once.
func (r *round) attend() (over bool, err error) {
	r.halt.Store(false)
	r.publish()
	return r.over.Swap(false), context.Cause(r.ctx)
}

// publish shows the meter how far the round has come.
func (r *round) publish() { r.done.Store(uint64(max(r.own.Messages, r.completed, r.received))) }

func (r *round) postAll() error {
	if !r.x.Weft && r.opts.Test.PingPong() {
		r.idleTurns = 1
	}
	var err error
	switch test := r.opts.Test; {
	case test.Kind == spec.Bandwidth:
		err = r.stream()
		if err == nil && r.confirms && r.x.Weft {
			err = r.credit.confirm(r.ctx)
		}
	case r.opts.TimesEach() && r.role == spec.Client:
		err = r.timeEach()
	case test.PingPong():
		err = r.pingPong()
	default:
		err = r.fetchInTurn()
	}
	r.own.Elapsed = time.Since(r.start)
	if r.idleTurns > 0 {
		return r.settleWithPerftest(err)
	}
	return err
}

func (r *round) awaitsNote() bool {
	return r.x.Weft && !r.heard && r.opts.Leads(r.role.Other())
}

func (r *round) hearNote() error {
	n, err := r.team.hear(r.thread)
	if err != nil {
		return err
	}
	if n.Messages < r.received || n.Messages > r.Messages*spec.Count(len(r.lanes)) {
		return fmt.Errorf("%w: the peer says that it posted %d messages, and %d came", harness.ErrWrongData, n.Messages, r.received)
	}
	r.heard, r.theirs = true, report.Flow{Messages: n.Messages, Elapsed: n.Elapsed, Peak: n.Peak}
	r.expected = min(r.expected, n.Messages)
	return nil
}

// reap counts the completions that are ready. With -e it sleeps for the first.
func (r *round) reap() (n int, err error) {
	if r.opts.Events {
		n, err = r.sleep()
	} else {
		n, err = r.cq.Poll(r.wcs[:])
	}
	if n == 0 {
		return 0, err
	}
	r.spins = 0
	lanes, length := r.lanes, r.layout.header+r.Size
	for i := range r.wcs[:n] {
		wc := &r.wcs[i]
		l := &lanes[wc.ID&laneMask]
		switch {
		case wc.Status != verbs.StatusSuccess:
			return 0, fmt.Errorf("a request failed: %w", wc.Err())
		case wc.Op != verbs.OpRecv:
			if done := spec.Count(wc.ID >> laneBits); done > l.completed {
				r.completed += done - l.completed
				l.completed = done
			}
		case wc.Length != length:
			return 0, fmt.Errorf("a message of %d bytes came in place of one of %d: give both ends the same size", wc.Length-r.layout.header, r.Size)
		default:
			l.owed++
			r.received++
		}
	}
	return n, nil
}

// poll is one turn of a loop that waits for completions.
func (r *round) poll() error {
	if n, err := r.reap(); n > 0 || err != nil {
		return err
	}
	if r.spin() {
		return r.rest()
	}
	return nil
}
