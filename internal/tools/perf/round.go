package perf

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weft/weft/verbs"
)

// round is the state of one thread's timed loop.
type round struct {
	*queues
	plan
	ctx    context.Context
	x      *exchange
	team   *team
	thread int

	number  uint64        // of the round, among all that the ends have run
	stall   time.Duration // how long a wait may last
	samples *histogram
	// perftest calibrates its clock for 0.2 s before it answers a ping-pong. So the first
	// of those turns is not timed.
	idleTurns count
	timed     time.Duration // with --rate or --timestamps, from the last idle turn to the last answer

	// halt has the loops call attend. They read it in place of a clock and a context.
	halt  atomic.Bool
	over  atomic.Bool   // span has passed
	done  atomic.Uint64 // messages, as of the last attend
	start time.Time
	wcs   [64]verbs.WC

	completed          count // requests, of all lanes
	received, expected count // messages from the peer
	own, theirs        flow
	heard              bool // theirs has come

	waiter
}

// run runs the timed loop, and trades counts with a Weft peer.
func (r *round) run() error {
	o, role := r.opts, r.x.role
	defer r.publish()
	for i := range r.lanes {
		l := &r.lanes[i]
		l.nextSend, l.begin, l.roundStart = 0, l.posted, l.reposted
		l.limit(r.messages)
	}
	if r.rxDepth > 0 || o.Test.pingPong() {
		r.expected = r.messages * count(len(r.lanes))
	}
	defer context.AfterFunc(r.ctx, func() { r.halt.Store(true) })()
	defer r.stopSleeping()
	if r.span > 0 && o.leads(role) {
		defer time.AfterFunc(r.span, func() {
			r.over.Store(true)
			r.halt.Store(true)
		}).Stop()
	}

	if r.start.IsZero() {
		r.start = time.Now()
	}
	if o.posts(role) {
		if err := r.postAll(); err != nil {
			return err
		}
	}
	if r.x.weft && o.leads(role) {
		if err := r.team.tell(r.thread, note{stagePosted, r.own.messages, r.own.elapsed, r.own.peak}); err != nil {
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
func (r *round) publish() { r.done.Store(uint64(max(r.own.messages, r.completed, r.received))) }

func (r *round) postAll() error {
	if !r.x.weft && r.opts.Test.pingPong() {
		r.idleTurns = 1
	}
	var err error
	switch test := r.opts.Test; {
	case test.Kind == Bandwidth:
		if err = r.stream(); err == nil && r.confirms && r.x.weft {
			err = r.confirm()
		}
	case r.opts.timesEach() && r.x.role == client:
		err = r.timeEach()
	case test.pingPong():
		err = r.pingPong()
	default:
		err = r.fetchInTurn()
	}
	r.own.elapsed = time.Since(r.start)
	if r.idleTurns > 0 {
		return r.settleWithPerftest(err)
	}
	return err
}

func (r *round) awaitsNote() bool {
	return r.x.weft && !r.heard && r.opts.leads(r.x.role.other())
}

func (r *round) hearNote() error {
	n, err := r.team.hear(r.thread)
	if err != nil {
		return err
	}
	if n.messages < r.received || n.messages > r.messages*count(len(r.lanes)) {
		return fmt.Errorf("%w: the peer says that it posted %d messages, and %d came", errWrongData, n.messages, r.received)
	}
	r.heard, r.theirs = true, flow{messages: n.messages, elapsed: n.elapsed, peak: n.peak}
	r.expected = min(r.expected, n.messages)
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
	lanes, length := r.lanes, r.layout.header+r.size
	for i := range r.wcs[:n] {
		wc := &r.wcs[i]
		l := &lanes[wc.ID&laneMask]
		switch {
		case wc.Status != verbs.StatusSuccess:
			return 0, fmt.Errorf("a request failed: %w", wc.Err())
		case wc.Op != verbs.OpRecv:
			if done := count(wc.ID >> laneBits); done > l.completed {
				r.completed += done - l.completed
				l.completed = done
			}
		case wc.Length != length:
			return 0, fmt.Errorf("a message of %d bytes came in place of one of %d: give both ends the same size", wc.Length-r.layout.header, r.size)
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

var errWrongData = errors.New("data check failed")
