package shm

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// The data path reads no clock. A port that has work in flight joins a list, and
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
	joined   []*Port // since the last tick
	greeters []*conn // whose greetings wait

	// These belong to the poller's goroutine.
	ports  []*Port
	paused []*block
	jammed time.Duration // since a waiting greeting left
}

// watch is what a port knows of its peer's silence.
type watch struct {
	timed   bool  // the port is on the list
	problem error // why it has no lane
	doomed  bool  // it will never have one
	died    bool  // and the peer's process is dead
	waiting bool  // since the last tick, at least
	asked   bool  // the peer, whether its refusal still holds
	waited  time.Duration
	retries int // counted so far in this silence
}

func (p *Port) keepTime() {
	if p.timed {
		return
	}
	p.timed = true
	t := &p.node.timers
	t.mu.Lock()
	t.joined = append(t.joined, p)
	first := len(t.joined) == 1
	t.mu.Unlock()
	if first {
		p.node.Poller.Wake()
	}
}

// Timed reports whether the node needs ticks. The poller is woken when it begins to.
func (n *Node) Timed() bool {
	t := &n.timers
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.joined)+len(t.ports)+len(t.paused)+len(t.greeters) > 0
}

// Tick runs the timers.
func (n *Node) Tick(elapsed time.Duration) {
	t := &n.timers
	elapsed = min(elapsed, longestTick)
	n.tickGreetings(elapsed)
	kept := t.ports[:0]
	for _, p := range t.ports {
		p.pair.Lock()
		if p.timed = p.tick(elapsed); p.timed {
			kept = append(kept, p)
		}
		p.pair.Unlock()
	}
	clear(t.ports[len(kept):])
	t.mu.Lock()
	t.ports = append(kept, t.joined...)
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

// tick reports whether the port needs more ticks.
func (p *Port) tick(elapsed time.Duration) (again bool) {
	if !p.pair.Receiving() || !p.connected && p.datagrams == nil {
		return false
	}
	for i := len(p.in) - 1; i >= 0; i-- { // a lane may remove itself
		again = p.in[i].tick(elapsed) || again
	}
	if d := p.datagrams; d != nil {
		d.onWire = destination{}
		for _, l := range d.lanes {
			if l.tick(elapsed) {
				again = true
			} else if len(d.lanes) > keptLanes {
				p.detach(l)
			}
		}
	} else if p.out != nil {
		again = p.out.tick(elapsed) || again
	}
	p.Transmit()
	if p.onWire {
		return p.tickOnWire(elapsed) || again
	}
	if p.out != nil && p.out.active || p.mustWait() {
		again = true
	}
	return p.tickPeer(elapsed) || again
}

// tickPeer fails a port whose peer has been silent for too long.
func (p *Port) tickPeer(elapsed time.Duration) (again bool) {
	pair := p.pair
	busy := p.reliable && pair.Busy()
	if !busy && !p.died {
		p.waiting, p.asked = false, false
		p.waited, p.retries = 0, 0
		return false
	}
	if p.out != nil && !p.doomed {
		p.waited = p.out.silent
	} else if p.waiting {
		p.waited += elapsed
	}
	p.waiting = true
	limit, problem := p.patience()
	if timeout := pair.Attr.Timeout; timeout != 0 {
		due := min(int(p.waited/timeout.Duration()), int(pair.Attr.Retries))
		pair.Counts[queue.CountRetries] += uint64(max(due-p.retries, 0))
		p.retries = due
	}
	if p.waited < limit || p.askAgain() {
		return true
	}
	if busy {
		pair.Fail(provider.StatusRetryExceeded, fmt.Sprintf("%v did not take the request in %v: %s", p.peer(), p.waited.Round(TickPeriod), problem))
	} else {
		pair.Break(fmt.Sprintf("%v is gone: %s", p.peer(), problem))
	}
	return false
}

// patience returns how long the port waits for its peer, and what seems to be wrong. A peer that is
// alive but silent is waited for, since its NIC would go on answering.
func (p *Port) patience() (time.Duration, fmt.Stringer) {
	const forever = time.Duration(math.MaxInt64)
	attr := &p.pair.Attr
	limit := forever
	if attr.Timeout != 0 && p.pair.Busy() {
		limit = attr.Timeout.Duration() * time.Duration(attr.Retries+1)
	}
	switch {
	case p.doomed:
		return min(limit, graceTime), explanation{p.problem}
	case p.out == nil && p.problem != errBacklog:
		return max(limit, p.node.Patience), explanation{p.problem}
	case p.out != nil && p.out.sent != nil && p.out.refusal() != 0:
		return max(limit, p.node.Patience), p.out.refusal()
	}
	return forever, nil
}

// askAgain withdraws a refusal once, and reports whether it did. The peer may have become ready and
// then been stopped, so only an answer that is given after the time is up counts.
func (p *Port) askAgain() bool {
	l := p.out
	if p.asked || p.doomed || l == nil || !l.refusal().mayPass() {
		return false
	}
	p.asked = true
	if why := l.refusal(); why.mayPass() {
		l.header.verdict.CompareAndSwap(uint32(why), 0)
	}
	l.conn.notify(l.index, nil)
	return true
}

// explanation describes a problem only if it is printed.
type explanation struct{ err error }

func (e explanation) String() string { return e.err.Error() }

// doom notes that the peer of a connected port will never answer.
func (p *Port) doom(cause error) {
	if !p.doomed {
		p.waited = 0
	}
	p.doomed, p.problem = true, cause
	p.keepTime()
}

// lose detaches a lane whose connection has ended.
func (p *Port) lose(l *outLane, cause error, died bool) {
	l.collect()
	if !l.gone {
		p.detach(l)
	}
	if !p.reliable && isNoLane(cause) {
		p.pair.Counts[queue.DropNoPeer] += uint64(l.inFlight())
	}
	switch {
	case p.datagrams != nil, p.onWire:
	case isNoLane(cause) && !l.served:
		p.fallBack(cause)
	case p.reliable || died:
		p.doom(cause)
		p.died = died
	}
	p.Transmit()
}
