package shm

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// The data path reads no clock. A QP that has work in flight joins a list, and
// each tick compares its counters with those of the last.
const (
	// TickPeriod is how often Tick wants to be called.
	TickPeriod = 10 * time.Millisecond
	// longestTick is the most that one tick counts for, so that a pause of both
	// ends, as in a debugger, is not held against the peer.
	longestTick = 5 * TickPeriod
	// stallTime is how long a UC or UD sender waits for room before it drops.
	stallTime = time.Second
	// graceTime is how long a QP goes on after it knows that its peer is gone. A
	// program whose peer has just finished can then end as it would on a NIC.
	graceTime = 200 * time.Millisecond
)

type timers struct {
	mu       sync.Mutex
	joined   []*QP   // These have asked for ticks since the last one.
	greeters []*conn // These have a greeting that waits.

	// These belong to the poller's goroutine.
	qps    []*QP
	paused []*block
	jammed time.Duration // No waiting greeting has left for so long.
}

// watch is what a QP knows of its peer's silence.
type watch struct {
	timed    bool  // The QP is on the list.
	problem  error // This says why it has no lane.
	peerLost bool  // It will never have one.
	died     bool  // The peer's process is dead.
	waiting  bool  // It has waited since the last tick, at least.
	asked    bool  // The peer has been asked whether its refusal still holds.
	waited   time.Duration
	retries  int // So many have been counted in this silence.
}

func (q *QP) keepTime() {
	if q.timed {
		return
	}
	q.timed = true
	t := &q.node.timers
	t.mu.Lock()
	t.joined = append(t.joined, q)
	first := len(t.joined) == 1
	t.mu.Unlock()
	if first {
		q.node.Poller.Wake()
	}
}

// Timed reports whether the node needs ticks. The poller is woken when it begins to.
func (n *Node) Timed() bool {
	t := &n.timers
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.joined)+len(t.qps)+len(t.paused)+len(t.greeters) > 0
}

// Tick runs the timers.
func (n *Node) Tick(elapsed time.Duration) {
	t := &n.timers
	elapsed = min(elapsed, longestTick)
	n.tickGreetings(elapsed)
	kept := t.qps[:0]
	for _, q := range t.qps {
		q.pair.Lock()
		q.timed = q.tick(elapsed)
		if q.timed {
			kept = append(kept, q)
		}
		q.pair.Unlock()
	}
	clear(t.qps[len(kept):])
	t.mu.Lock()
	t.qps = append(kept, t.joined...)
	clear(t.joined)
	t.joined = t.joined[:0]
	t.mu.Unlock()

	paused := t.paused
	t.paused = nil
	for _, b := range paused {
		if n.Poller.Add(b.socket, b.accept) != nil {
			t.paused = append(t.paused, b)
		}
	}
}

// tick reports whether the QP needs more ticks.
func (q *QP) tick(elapsed time.Duration) (again bool) {
	if !q.pair.Receiving() || !q.connected && q.datagrams == nil {
		return false
	}
	for i := len(q.in) - 1; i >= 0; i-- { // A lane may remove itself.
		again = q.in[i].tick(elapsed) || again
	}
	if d := q.datagrams; d != nil {
		d.onWire = destination{}
		for _, l := range d.lanes {
			if l.tick(elapsed) {
				again = true
			} else if len(d.lanes) > keptLanes {
				q.detach(l)
			}
		}
	} else {
		again = q.out.tick(elapsed) || again
	}
	q.Transmit()
	if q.onWire {
		return q.tickOnWire(elapsed) || again
	}
	if q.out != nil && q.out.active || q.mustWait() {
		again = true
	}
	return q.tickPeer(elapsed) || again
}

// tickPeer fails a QP whose peer has been silent for too long.
func (q *QP) tickPeer(elapsed time.Duration) (again bool) {
	pair := q.pair
	busy := q.reliable && q.requester.Busy()
	if !busy && !q.died {
		q.waiting, q.asked = false, false
		q.waited, q.retries = 0, 0
		return false
	}
	if q.out != nil && !q.peerLost {
		q.waited = q.out.silent
	} else if q.waiting {
		q.waited += elapsed
	}
	q.waiting = true
	limit, problem := q.patience()
	if timeout := pair.Attr().Timeout; timeout != 0 {
		due := min(int(q.waited/timeout.Duration()), int(pair.Attr().Retries))
		pair.CountMany(queue.CountRetries, int(max(due-q.retries, 0)))
		q.retries = due
	}
	if q.waited < limit || q.askAgain() {
		return true
	}
	if busy {
		q.requester.Fail(provider.StatusRetryExceeded, fmt.Sprintf("%v did not take the request in %v: %v", q.peer(), q.waited.Round(TickPeriod), problem))
	} else {
		pair.Break(fmt.Sprintf("%v is gone: %v", q.peer(), problem))
	}
	return false
}

// patience returns how long the QP waits for its peer, and what seems to be wrong. A peer that is
// alive but silent is waited for, since its NIC would go on answering.
func (q *QP) patience() (time.Duration, error) {
	const forever = time.Duration(math.MaxInt64)
	attr := q.pair.Attr()
	limit := forever
	if attr.Timeout != 0 && q.requester.Busy() {
		limit = attr.Timeout.Duration() * time.Duration(attr.Retries+1)
	}
	switch {
	case q.peerLost:
		return min(limit, graceTime), q.problem
	case q.out == nil && q.problem != errBacklog:
		return max(limit, q.node.Patience), q.problem
	case q.out.wasOpened() && q.out.verdict() != 0:
		return max(limit, q.node.Patience), q.out.verdict()
	}
	return forever, nil
}

// askAgain withdraws a refusal once, and reports whether it did. The peer may have become ready and
// then been stopped, so only an answer that is given after the time is up counts.
func (q *QP) askAgain() bool {
	l := q.out
	refused := l.wasOpened() && l.verdict().mayPass()
	if !refused || q.asked || q.peerLost {
		return false
	}
	q.asked = true
	if why := l.verdict(); why.mayPass() {
		l.header.verdict.CompareAndSwap(uint32(why), 0)
	}
	l.conn.notify(l.index, nil)
	return true
}

// losePeer notes that the peer of a connected QP will never answer.
func (q *QP) losePeer(cause error) {
	if !q.peerLost {
		q.waited = 0
	}
	q.peerLost, q.problem = true, cause
	q.keepTime()
}

// lose detaches a lane whose connection has ended.
func (q *QP) lose(l *outLane, cause error, died bool) {
	l.collect()
	if !l.gone {
		q.detach(l)
	}
	if !q.reliable && isNoLane(cause) {
		q.pair.CountMany(queue.DropNoPeer, int(l.inFlight()))
	}
	switch {
	case q.datagrams != nil, q.onWire:
	case isNoLane(cause) && !l.served:
		q.fallBack(cause)
	case q.reliable || died:
		q.losePeer(cause)
		q.died = died
	}
	q.Transmit()
}
