package roce

import (
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// Most losses show as a NAK, or as a gap in the responses. For the rest there is a
// timer that follows the measured round trip, far below the QP's timeout, which
// decides only when to give up. A responder takes any duplicate.
const (
	// leastPatience is the least that a peer gets to answer, since it may be a
	// thread that waits for a core.
	leastPatience = 500 * time.Millisecond
	fastRetries   = 3
	// mostRNRWait bounds the backing off from a receiver that stays not ready.
	mostRNRWait = 20 * time.Millisecond
)

// recovery is the state of one silence, which progress ends.
type recovery struct {
	retryAt    Instant
	retryIn    time.Duration // what retryAt was set to
	quietSince Instant
	timeouts   int
	silence    time.Duration // the part of it that is held against the peer
	retries    int           // of the QP's own timeout, counted so far
	clues
	vigil

	losses  int  // that the peer has reported, since the last progress
	rewound bool // for a gap in the responses, since the last progress

	starved        bool // the oldest packet has had an RNR NAK
	awaitsReceiver bool // and the pause is for that
	rnrTries       int
	rnrWaited      time.Duration
}

func (c *Conn) noteSent(first, end position, ackReq bool) {
	c.unheard++
	if ackReq {
		c.asked = max(c.asked, end)
	}
	if first < c.highest {
		c.pair.Count(queue.CountRetransmits)
		c.trip.timed = 0 // an acknowledgement could be for either copy
	} else if ackReq && c.trip.timed == 0 {
		c.trip.timed, c.trip.timedAt = end, c.now
	}
	c.highest = max(c.highest, end)
}

// measure learns from an answer.
func (c *Conn) measure() {
	switch trip := &c.trip; {
	case trip.timed != 0 && c.acked >= trip.timed:
		took := c.now - trip.timedAt
		trip.sample(took)
		if took > c.closed.after {
			c.reopen() // no answer could have come so soon
		}
		c.closed = closure{}
	case c.timeouts > 0 && !c.stalled:
		trip.hold(c.now - c.quietSince)
	}
}

// progress forgets the troubles that an acknowledgement has ended.
func (c *Conn) progress() {
	c.measure()
	if c.awaitsReceiver {
		c.unpause()
	}
	c.recovery = recovery{retryAt: Never, vigil: vigil{askAt: Never}}
	c.sendError = nil
}

// watch sets the timer for what is in flight.
func (c *Conn) watch() {
	if c.acked == c.highest || c.awaitsReceiver {
		c.retryAt, c.askAt = Never, Never
		return
	}
	if c.asked <= c.acked && c.next == c.highest && c.pair.Requester().Awaited() {
		c.resend(c.highest - 1) // something has come to wait for it
	}
	if c.retryAt == Never && c.timeouts == 0 {
		c.quietSince = c.now
	}
	if c.location != Elsewhere && c.askAt == Never {
		c.askAt = c.now + askEvery
	}
	wait := c.retryWait()
	if c.now+wait < c.retryAt {
		c.retryAt, c.retryIn = c.now+wait, wait
	}
}

func (c *Conn) retryWait() time.Duration {
	var extra time.Duration
	if c.asked <= c.acked {
		extra = 4 * ackDelay
	}
	wait, left := c.trip.wait(c.timeouts, extra), c.patience()-c.silence
	switch {
	case c.timeouts == 0:
		return min(wait, left/2) // leaves time for a second try
	case left <= 0:
		return askEvery // only the news of the peer's process is awaited
	}
	return max(min(wait, left), leastRetry)
}

// patience is how long a peer may be silent.
func (c *Conn) patience() time.Duration {
	attr := c.pair.Attr()
	if attr.Timeout == 0 {
		return Never
	}
	return max(attr.Timeout.Duration()*time.Duration(attr.Retries+1), leastPatience, c.host.Patience, c.pair.Persistence().Patience)
}

func (c *Conn) timeOut() {
	if c.fullSince != 0 && c.now-c.fullSince < fullPatience {
		c.retryAt = Never
		return
	}
	if c.stalled { // what was sent lies in the peer's socket, and more would only overflow it
		c.retryAt, c.retryIn = c.now+mostRetry, 0
		return
	}
	// A timer that is very late shows that this process was stopped, not the peer.
	c.silence += c.retryIn + min(c.now-c.retryAt, firstRetry)
	c.retryAt = Never
	if attr := c.pair.Attr(); attr.Timeout != 0 {
		due := min(int(c.silence/attr.Timeout.Duration()), int(attr.Retries))
		c.pair.CountMany(queue.CountRetries, int(due-c.retries))
		c.retries = due
	}
	c.timeouts++
	if c.silence >= c.patience() && !c.mayBeStalled() {
		c.pair.NoteTimeout()
		c.pair.Requester().Fail(provider.StatusRetryExceeded, c.diagnosis())
		return
	}
	if doubt := c.pair.Persistence().Doubt; doubt != nil {
		if hush := doubt(c.silence); hush > 0 {
			c.retryAt, c.retryIn = c.now+hush, hush
			return
		}
	}
	if c.silence >= c.patience()/4 {
		c.sound()
	}
	switch {
	case c.timeouts == 1 && !c.starved:
		// The peer may only be slow. If not, the oldest packet ends its silence after
		// a NAK, and the newest draws another NAK if there is still a gap.
		if n := c.resend(c.acked); c.acked+position(n) < c.next {
			c.resend(c.next - 1)
		}
	default:
		c.closeWindow(c.now - c.quietSince)
		c.rewind()
	}
}

// resend sends one packet again, out of turn.
func (c *Conn) resend(at position) int {
	// Once a read is repeated from some point, rxe ignores repeats that start before it.
	for _, f := range c.fetches {
		if f.first <= at && at < f.end {
			at = max(f.first, c.acked)
		}
	}
	seq := c.pair.Requester().Completed()
	for c.span(seq).end <= at {
		seq++
	}
	if c.pair.Requester().Refused(seq) {
		return 0
	}
	return c.emit(seq, at, true)
}

// rewind goes back to the oldest packet that is not acknowledged.
func (c *Conn) rewind() {
	c.next, c.seq, c.asked = c.acked, c.pair.Requester().Completed(), c.acked
}

// lose answers the news that the oldest packet, or its response, was lost.
// If the same packet is lost again and again, the timer sets the pace.
func (c *Conn) lose() {
	c.closed, c.trip.held = closure{}, 0 // the timeouts may well have been losses too
	c.losses++
	if c.losses <= fastRetries {
		c.cut(c.oneBurst())
		c.fitToLosses()
		c.rewind()
	}
}

// notReady answers an RNR NAK for the oldest packet.
func (c *Conn) notReady(timer provider.RNRTimer) {
	attr := c.pair.Attr()
	if c.awaitsReceiver {
		return // for a duplicate
	}
	wait := timer.Duration()
	if c.rnrTries++; attr.RNRRetries == provider.RNRForever {
		wait = max(wait, min(c.rnrWaited/8, mostRNRWait))
	} else if c.rnrTries > int(attr.RNRRetries) {
		c.pair.Requester().Fail(provider.StatusRNRRetryExceeded, queue.NoReceiveCause(attr.DestQPN, c.path.dest))
		return
	}
	c.rnrWaited += max(wait, time.Millisecond)
	// The peer is alive, so its silence starts anew.
	c.measure()
	c.timeouts = 0
	c.silence, c.retries = 0, 0
	c.clues, c.vigil = clues{}, vigil{askAt: Never}
	c.starved, c.awaitsReceiver = true, true
	c.rewind()
	c.pause(wait)
}
