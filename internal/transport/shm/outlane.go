package shm

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

// outLane is the requester's end of a lane.
type outLane struct {
	lane
	// Pollers peek at these.
	watching atomic.Uint32 // not zero while an acknowledgement is awaited
	acked    atomic.Uint32 // slots
	nudge    atomic.Uint32 // see Node.nudge

	conn   *outConn
	to     destination
	target mem.Cursor // in the responder's arena
	life   *sys.Life  // the responder's, once target has a view

	// sent shadows the slots, so that nothing is read back from shared memory. It
	// is nil until the lane is opened.
	sent      []record
	published uint32 // slots that the responder can see
	tail      uint32 // slots written
	notifyAt  uint32 // the tail after the last slot with slotNotify
	sendAt    uint32 // the tail after the last slot that needs a receive
	responses int    // records with a response to collect

	payloadHead, payloadTail uint32
	payloadUsed              bool // beyond its first page, since it was last trimmed

	small    bool // the last slot is
	directly bool // the request in transmission goes by direct access
	served   bool // the responder has admitted the lane, so its requests will not have to take the wire
	ended    bool // the responder has ended the lane

	seenAcked, seenTail, seenAnswers uint32 // at the last tick
	knocks                           int    // in this silence
	silent, idle                     time.Duration
}

// record is the requester's own note of a slot.
type record struct {
	completes  queue.Seq // the requests before it are done once the slot is consumed
	payloadEnd uint32
	// A response lies before payloadEnd, and belongs at an offset in its request.
	response, offset uint32
}

func (l *outLane) open() error {
	if err := l.conn.fill(l); err != nil {
		return err
	}
	p, h := l.port, l.header
	attr := &p.pair.Attr
	clear(l.slots)
	h.verdict.Store(0)
	h.access.Store(0)
	h.consumed.Store(0)
	h.acksHot.Store(false)
	h.requestsHot.Store(false)
	h.offer = offer{
		srcGID: p.gid, dstGID: l.to.gid, src: p.pair.Number, dst: l.to.qpn, psn: attr.SendPSN, pd: p.pair.PD,
		slots: uint32(len(l.slots)), mtu: uint32(attr.MTU), qpType: uint32(p.pair.Type), rnrRetries: uint32(attr.RNRRetries),
	}
	h.opened.Store(l.gen)
	l.sent = make([]record, len(l.slots))
	return nil
}

// close detaches the lane. The responder may still consume what it holds.
func (l *outLane) close() {
	l.gone = true
	l.target.Release()
	if l.sent != nil {
		l.port.node.hotOut.leave(&l.lane, &l.header.acksHot)
		l.header.closed.Store(l.gen)
		l.conn.notify(l.index, nil)
	}
	l.conn.release(l)
}

// ready is a poller's peek.
func (l *outLane) ready() bool {
	return l.watching.Load() != 0 && l.header.consumed.Load() != l.acked.Load()
}

func (l *outLane) poll() {
	p := l.port
	p.pair.Lock()
	if !l.gone && !l.served && l.conn.unmapped(l.index) {
		p.lose(l, noLane{noMemory}, false)
	} else if !l.gone {
		l.collect()
		p.Transmit()
	}
	p.pair.Unlock()
}

func (l *outLane) inFlight() uint32 { return l.tail - l.acked.Load() }

// collect takes in what the responder has done. It reports whether anything changed.
func (l *outLane) collect() bool {
	if l.sent == nil || l.ended {
		return false
	}
	ended := l.header.ended.Load() == l.gen // read first, so that consumed is final
	acked, consumed := l.acked.Load(), l.header.consumed.Load()
	if consumed-acked > l.published-acked {
		l.port.pair.Counts[queue.DropCorrupt]++
		l.end(uint32(corrupt))
		return true
	}
	if consumed != acked && !l.retire(acked, consumed) {
		return true
	}
	if ended {
		l.end(l.header.verdict.Load())
	}
	return ended || consumed != acked
}

// retire frees the slots in a range, and reports whether their requests succeeded.
func (l *outLane) retire(from, to uint32) bool {
	pair := l.port.pair
	for seq := from; l.responses > 0 && seq != to; seq++ {
		if r := l.record(seq); r.response > 0 {
			l.responses--
			pair.Complete(l.requestOf(r))
			at := (r.payloadEnd - payloadSpan(r.response)) % payloadSize
			if !pair.Scatter(int(r.offset&^lastResponse), l.payload[at:][:r.response]) {
				l.ended = true
				return false
			}
		}
	}
	last := l.record(to - 1)
	if l.payloadHead = last.payloadEnd; to == l.tail {
		l.payloadHead, l.payloadTail = 0, 0 // light use stays on the first pages
	}
	sys.StorePlain(&l.acked, to)
	l.silent, l.served = 0, true
	sys.StorePlain(&l.nudge, longNudge)
	if l.port.reliable {
		pair.Complete(last.completes)
	}
	return true
}

// lastResponse marks the offset of the last response to a request.
const lastResponse = 1 << 31

func (l *outLane) requestOf(r *record) queue.Seq {
	if r.offset&lastResponse != 0 {
		return r.completes - 1
	}
	return r.completes
}

func (l *outLane) record(seq uint32) *record { return &l.sent[int(seq)&(len(l.sent)-1)] }

// end deals with a lane that will move nothing more. It stays attached, so that
// its port still learns of the peer's death.
func (l *outLane) end(verdict uint32) {
	p := l.port
	l.ended = true
	sys.StorePlain(&l.watching, 0)
	if verdict == uint32(wireOnly) && !l.served && p.connected {
		p.fallBack(errPeerOnWire)
		return
	}
	if !p.reliable {
		return // the next message gets a new lane
	}
	switch v := queue.Verdict(verdict); {
	case verdict == uint32(halted), !p.pair.Busy():
		p.doom(fmt.Errorf("%v", halted))
	case verdict == uint32(noReceive):
		p.pair.Fail(provider.StatusRNRRetryExceeded, queue.NoReceiveCause(l.to.qpn, l.to.gid))
	case verdict == uint32(sourceGone):
		p.pair.Fail(provider.StatusLocalProtection, "an SGE's region was closed before the receiver had copied it")
	case verdict > uint32(queue.NoReceive) && verdict < uint32(queue.Verdicts):
		p.pair.Fail(v.Status(), v.String())
	default:
		p.pair.Fail(provider.StatusBadResponse, corrupt.String())
	}
}

func (l *outLane) isOpen() bool { return l.sent != nil && !l.ended }

func (l *outLane) refusal() refusal { return refusal(l.header.verdict.Load()) }

// idleTime is how long a lane rests before it gives back its memory and its ticks.
const idleTime = 10 * TickPeriod

// tick reports whether the lane needs more ticks.
func (l *outLane) tick(elapsed time.Duration) bool {
	if l.sent == nil {
		return false
	}
	l.collect()
	if l.gone {
		return false
	}
	acked, answers := l.acked.Load(), l.header.answers.Load()
	// Only a whole tick counts, at whose start something was in flight already.
	if acked == l.seenTail || acked != l.seenAcked || answers != l.seenAnswers {
		l.seenAcked, l.seenTail, l.seenAnswers, l.silent = acked, l.tail, answers, 0
		l.knocks = 0
	} else {
		l.silent += elapsed
	}
	waiting := l.inFlight() > 0 && !l.ended
	if waiting {
		l.lookIntoSilence()
	}
	if l.active {
		l.active, l.idle = false, 0
		return true
	}
	if l.port.node.hotOut.leave(&l.lane, &l.header.acksHot) {
		l.collect() // an acknowledgement may have come without the doorbell
	}
	if l.idle += elapsed; waiting || l.idle < idleTime {
		return true
	}
	if l.payloadUsed {
		l.payloadUsed = false
		l.conn.segment.trim(l.index, os.Getpagesize())
	}
	return false
}

// lookIntoSilence finds what would make a lane wait for ever. A stopped responder leaves the doorbell
// rung. One that clears it again and again, and neither consumes nor says why, does not see our slots.
func (l *outLane) lookIntoSilence() {
	const knockPeriod, mostKnocks = stallTime / 4, 3
	switch p := l.conn.peer.Load(); {
	case p != nil && p.bell.life.Ended():
		l.conn.socket.HangUp() // a child may be holding the other end
	case l.refusal().mayPass():
		l.knocks = 0
		l.conn.notify(l.index, nil) // a QP that was not ready may be by now
	case l.silent < time.Duration(l.knocks+1)*knockPeriod || l.conn.theirs.isRung(l.index):
	case l.knocks < mostKnocks:
		l.knocks++
		l.conn.notify(l.index, nil)
	default:
		l.port.pair.Counts[queue.DropCorrupt]++
		l.end(uint32(corrupt))
	}
}
