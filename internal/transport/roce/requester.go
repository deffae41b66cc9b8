package roce

import (
	"math/bits"
	"slices"
	"time"

	"github.com/weft/weft/internal/clock"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// position counts a requester's PSNs from its first, and does not wrap.
type position int64

// span is the positions from first to just before end.
type span struct{ first, end position }

// requester gives each request its PSNs, and sends their packets as cwnd allows. It keeps no copy of
// a packet: after a loss it goes back, and emit.go builds it anew. It holds that
//
//	acked <= next <= highest <= assigned
type requester struct {
	qp    *qpContext
	queue *queue.Requester
	out   *output
	spans []span // Each request that has started has one, by its queue.Seq.

	acked    position  // This is the first that is not acknowledged.
	next     position  // This is the one to send now.
	seq      queue.Seq // This request holds next.
	highest  position  // This is the first that was never sent.
	assigned position  // This is the first that no request has.

	fetches  []span   // These reads and atomics await their responses.
	asked    position // This follows the last packet that asked for an acknowledgement.
	lastSent clock.Instant
	unheard  int  // So many packets were sent since the last answer.
	starved  bool // The oldest packet has had an RNR NAK.

	congestion congestion
	trip       roundTrip
}

// denseTime is the gap between posts below which unsignalled requests do not ask
// for acknowledgements. Sending one takes as long as sending the reply that the
// program waits for.
const denseTime = 200 * time.Microsecond

func (r *requester) psn(p position) ib.PSN { return ib.PSN(r.qp.attr.SendPSN).Add(int(p)) }

func (r *requester) span(seq queue.Seq) *span { return &r.spans[int(seq)&(len(r.spans)-1)] }

func (r *requester) inFlight() span { return span{r.acked, r.highest} }

// expectsAck reports whether a packet in flight has asked for an acknowledgement.
func (r *requester) expectsAck() bool { return r.asked > r.acked }

// send sends RC and UC packets while cwnd has room.
func (r *requester) send() {
	if r.queue.Completed().After(r.seq) { // Requests were flushed in SQE, or were local.
		r.acked, r.highest = r.assigned, r.assigned
		r.seq, r.next = r.queue.Completed(), r.assigned
	}
	dense, from := r.qp.now-r.lastSent < denseTime, r.next
	for budget := turnBytes / r.qp.mtu; !r.out.paused(); budget-- {
		hasRoom := r.room() > 0 || r.fillsBurst()
		if !hasRoom || !r.current() {
			break
		}
		if budget <= 0 && !r.fillsBurst() {
			r.out.pause(0)
			break
		}
		n := r.emit(r.seq, r.next, r.wantsAck(dense))
		if n == 0 {
			break
		}
		r.next += position(n)
		if r.next == r.span(r.seq).end {
			r.seq++
		}
		if r.qp.service == ib.UC {
			r.acked = r.next
			r.queue.Complete(r.seq)
			r.congestion.pace(r.out)
		}
	}
	if r.next != from {
		r.lastSent = r.qp.now
	}
}

func (r *requester) room() int {
	if r.starved {
		return 1 - int(r.next-r.acked) // All behind the oldest packet would be dropped too.
	}
	return r.congestion.cwnd - int(r.next-r.acked)
}

// fillsBurst reports whether a wide cwnd should be overdrawn to fill the burst, since
// a system call costs as much as half a burst's bytes.
func (r *requester) fillsBurst() bool {
	b, cwnd := r.out.burst, r.congestion.cwnd
	partlyFull := b != nil && b.packets > 0 && b.takes(b.Segment)
	mayOverdraw := cwnd > firstCwnd && !r.starved && r.room() > -cwnd/4
	return partlyFull && mayOverdraw
}

// current reports whether there is a request at seq, starting one if need be.
func (r *requester) current() bool {
	if r.seq != r.queue.Transmitted() {
		return !r.queue.Refused(r.seq)
	}
	w := r.queue.Next()
	r.seq = r.queue.Transmitted()
	if w == nil {
		return false
	}
	if r.spans == nil {
		r.spans = make([]span, 1<<bits.Len(uint(r.queue.Depth()-1)))
	}
	*r.span(r.seq) = span{r.assigned, r.assigned + position(r.qp.packets(w.Length))}
	r.assigned = r.span(r.seq).end
	r.queue.Sent(w)
	return true
}

// wantsAck reports whether the packet at next should ask for an acknowledgement.
func (r *requester) wantsAck(dense bool) bool {
	unasked := int(r.next + 1 - max(r.asked, r.acked))
	switch {
	case r.qp.service != ib.RC:
		return false
	case r.room() == 1 && !r.expectsAck(), unasked >= r.congestion.cwnd/2:
		return true // Asking whenever cwnd fills would bring ever smaller bursts.
	case r.next+1 < r.span(r.seq).end:
		return false
	case !dense, r.next < r.highest, 2*unasked >= r.queue.Depth():
		return true
	}
	return r.queue.Request(r.seq).Flags&provider.SendSignaled != 0
}

func (r *requester) noteSent(sent span, ackReq bool) {
	r.unheard++
	if ackReq {
		r.asked = max(r.asked, sent.end)
	}
	if sent.first < r.highest {
		r.qp.count(queue.CountRetransmits)
		r.trip.timed = 0 // An acknowledgement could be for either copy.
	} else if ackReq && r.trip.timed == 0 {
		r.trip.timed, r.trip.timedAt = sent.end, r.qp.now
	}
	r.highest = max(r.highest, sent.end)
}

// holder returns the request that has a position, or else the next that will start.
func (r *requester) holder(at position) queue.Seq {
	seq := r.queue.Completed()
	for seq != r.queue.Transmitted() && r.span(seq).end <= at {
		seq++
	}
	return seq
}

// retire takes the packets before a position as acknowledged, and returns the first request that
// is not.
func (r *requester) retire(to position) queue.Seq {
	r.congestion.grow(int(to - r.acked))
	r.acked = to
	if len(r.fetches) > 0 && r.fetches[0].end <= to {
		r.fetches = slices.Delete(r.fetches, 0, 1)
	}
	seq := r.holder(to)
	if r.next < to {
		r.next, r.seq = to, seq
		r.congestion.reopen() // The first copies got through.
	}
	return seq
}

// resend sends one packet again, out of turn, and returns what emit does.
func (r *requester) resend(at position) int {
	// Once a read is repeated from some point, rxe ignores repeats that start before it.
	for _, f := range r.fetches {
		if f.first <= at && at < f.end {
			at = max(f.first, r.acked)
		}
	}
	seq := r.holder(at)
	if r.queue.Refused(seq) {
		return 0
	}
	return r.emit(seq, at, true)
}

// rewind goes back to the oldest packet that is not acknowledged.
func (r *requester) rewind() {
	r.next, r.asked = r.acked, r.acked
	r.seq = r.queue.Completed()
}
