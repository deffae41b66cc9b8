package roce

import (
	"slices"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// Responses go out in turns. Nothing acknowledges them, so the only sign that they
// come too fast is a duplicate of a request, after which they are paced.
const (
	replyTurn  = 256 // packets
	pacedTurn  = readPackets
	replyPause = time.Millisecond
)

// replies holds the responses to reads and atomics that are yet to be sent, in order.
type replies struct {
	pending []reply
	replyAt Instant // of the next turn
	pacing  bool
}

type reply struct {
	psn, end          ib.PSN // of its next packet, and after its last
	atomic, duplicate bool
	original          uint64
	source            provider.SGE
	sent              int // bytes
}

func (c *Conn) readReply(a *arrival) reply {
	return reply{psn: a.PSN, end: a.PSN.Add(c.packets(int(a.Length))), source: a.target()}
}

func atomicReply(r result) reply {
	return reply{psn: r.psn, end: r.psn.Add(1), atomic: true, original: r.original}
}

func (c *Conn) replying() bool { return len(c.pending) > 0 }

// enqueue adds a response, which goes at once if it is the only one.
func (c *Conn) enqueue(r reply, duplicate bool) {
	if r.duplicate = duplicate; duplicate && c.replying() {
		if r.psn.Since(c.pending[0].psn) < 0 {
			c.pending = c.pending[:0] // the requester has gone back, and will ask for these again
		} else if r.psn.Since(c.pending[len(c.pending)-1].end) < 0 || len(c.pending) == mostFetches {
			return
		}
	}
	if c.pending = append(c.pending, r); len(c.pending) == 1 {
		c.pacing = duplicate
		c.sendReplies()
	}
}

func (c *Conn) dropReplies() { c.pending, c.replyAt = c.pending[:0], Never }

// sendReplies takes one turn.
func (c *Conn) sendReplies() {
	turn, gap := replyTurn, time.Duration(0)
	if c.pacing {
		turn, gap = pacedTurn, replyPause
	}
	for ; turn > 0 && c.replying(); turn-- {
		r := &c.pending[0]
		switch written, verdict := c.putReply(r); {
		case verdict != queue.Done && r.duplicate: // the read may be complete, and its region rightly closed
			c.pending = slices.Delete(c.pending, 0, 1)
		case verdict != queue.Done:
			c.expected, c.nak = r.psn, syndromeOf(c.pair.Responder().Reject(verdict))
			c.dropReplies()
		case !written:
			turn, gap = 0, c.fullWait()
		case r.psn == r.end:
			c.pending = slices.Delete(c.pending, 0, 1)
		}
	}
	if c.replyAt = Never; c.replying() {
		c.replyAt = c.now + gap
	}
}

// putReply writes a response's next packet.
func (c *Conn) putReply(r *reply) (written bool, verdict queue.Verdict) {
	left := int(r.source.Length) - r.sent
	size := min(left, c.mtu)
	p := c.response(replyOpcode(r.sent == 0, size == left), r.psn)
	if r.atomic {
		p.Opcode, p.Original = ib.AtomicAck, r.original
	}
	packet, _ := c.begin(&c.path, &p, size)
	switch {
	case packet == nil:
		return false, queue.Done
	case size == 0:
		c.commit(packet)
	default:
		verdict = c.pair.Responder().Fetch(r.source, r.sent, size, func(data []byte) {
			c.burst.SealCopy(packet, p.Opcode.HeaderSize(), data, ib.ID(c.burst.packets))
		})
		if verdict != queue.Done {
			return false, verdict
		}
		c.keep(packet)
	}
	r.sent, r.psn = r.sent+size, r.psn.Add(1)
	return true, queue.Done
}

func replyOpcode(first, last bool) ib.Opcode {
	switch {
	case first && last:
		return ib.ReadOnly
	case first:
		return ib.ReadFirst
	case last:
		return ib.ReadLast
	}
	return ib.ReadMiddle
}
