package roce

import (
	"math/bits"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// position counts a requester's PSNs from its first, and does not wrap.
type position int64

// span is the positions from first to just before end.
type span struct{ first, end position }

// requester is the side of a Conn that sends requests. In order:
// acked <= next <= highest <= assigned.
type requester struct {
	spans []span // of the requests that have started, by their queue.Seq

	acked    position  // the first that is not acknowledged
	next     position  // the one to send now; it goes back after a loss
	seq      queue.Seq // the request that holds next
	highest  position  // the first that was never sent
	assigned position  // the first that no request has

	fetches  []span   // the read and atomic packets that await their responses
	asked    position // after the last packet that asked for an acknowledgement
	lastSent Instant

	trip     roundTrip
	location Location // of the peer
	recovery
}

const (
	// A read is cut into requests of at most so much, since nothing else keeps a
	// responder from overflowing the requester's socket.
	readBytes   = 64 << 10
	readPackets = 64
	// denseTime is the gap between posts below which unsignalled requests do not ask
	// for acknowledgements. Sending one takes as long as sending the reply that the
	// program waits for.
	denseTime = 200 * time.Microsecond
)

func (c *Conn) psn(p position) ib.PSN { return ib.PSN(c.pair.Attr().SendPSN).Add(int(p)) }

func (c *Conn) span(seq queue.Seq) *span { return &c.spans[int(seq)&(len(c.spans)-1)] }

func (c *Conn) packets(bytes int) int { return max(1, (bytes+c.mtu-1)/c.mtu) }

// sendRequests sends RC and UC packets while the window has room.
func (c *Conn) sendRequests() {
	pair := c.pair
	if state := pair.Attr().State; state != provider.StateRTS && state != provider.StateSQD {
		return
	}
	if pair.Requester().Completed().After(c.seq) { // flushed in SQE, or local
		c.seq, c.next, c.acked, c.highest = pair.Requester().Completed(), c.assigned, c.assigned, c.assigned
	}
	dense, from := c.now-c.lastSent < denseTime, c.next
	for budget := turnBytes / c.mtu; !c.paused() && (c.room() > 0 || c.topsUp()) && c.current(); budget-- {
		if budget <= 0 && !c.topsUp() {
			c.pause(0)
			break
		}
		n := c.emit(c.seq, c.next, c.wantsAck(dense))
		if n == 0 {
			break
		}
		if c.next += position(n); c.next == c.span(c.seq).end {
			c.seq++
		}
		if c.service == ib.UC {
			c.acked = c.next
			pair.Requester().Complete(c.seq)
			c.pace()
		}
	}
	if c.next != from {
		c.lastSent = c.now
	}
	if c.service == ib.RC {
		c.watch()
	}
}

func (c *Conn) room() int {
	if c.starved {
		return 1 - int(c.next-c.acked) // all behind it would be dropped too
	}
	return c.window - int(c.next-c.acked)
}

// topsUp reports whether a wide window should be overdrawn to fill the burst, since
// a system call costs as much as half a burst's bytes.
func (c *Conn) topsUp() bool {
	b := c.burst
	return b != nil && b.packets > 0 && b.takes(b.Segment) && c.room() > -c.window/4 && c.window > firstWindow && !c.starved
}

// current reports whether there is a request at c.seq, starting one if need be.
func (c *Conn) current() bool {
	pair := c.pair
	if c.seq != pair.Requester().Transmitted() {
		return !pair.Requester().Refused(c.seq)
	}
	w := pair.Requester().Next()
	if c.seq = pair.Requester().Transmitted(); w == nil {
		return false
	}
	if c.spans == nil {
		c.spans = make([]span, 1<<bits.Len(uint(pair.Requester().Depth()-1)))
	}
	*c.span(c.seq) = span{c.assigned, c.assigned + position(c.packets(w.Length))}
	c.assigned = c.span(c.seq).end
	pair.Requester().Sent(w)
	return true
}

// wantsAck reports whether the packet at c.next should ask for an acknowledgement.
func (c *Conn) wantsAck(dense bool) bool {
	if c.service != ib.RC {
		return false
	}
	unasked := int(c.next + 1 - max(c.asked, c.acked))
	// Asking whenever the window fills would bring ever smaller bursts.
	if c.room() == 1 && c.asked <= c.acked || unasked >= c.window/2 {
		return true
	}
	if c.next+1 < c.span(c.seq).end {
		return false
	}
	return !dense || c.next < c.highest || 2*unasked >= c.pair.Requester().Depth() || c.pair.Requester().Request(c.seq).Flags&provider.SendSignaled != 0
}

// emit writes the packet at a position of a request, and returns how many positions
// it takes, or zero if it cannot go now.
func (c *Conn) emit(seq queue.Seq, at position, ackReq bool) int {
	w, s := c.pair.Requester().Request(seq), c.span(seq)
	offset := int(at-s.first) * c.mtu
	p := ib.Packet{
		DestQPN: uint32(c.pair.Attr().DestQPN), PSN: c.psn(at), AckReq: ackReq,
		Addr: w.Addr, Key: uint32(w.RKey), Length: uint32(w.Length), Imm: w.Imm,
	}
	n := 1
	if w.Op.Fetches() {
		n = c.emitFetch(&p, w, at, offset)
	} else {
		last := at+1 == s.end
		p.Opcode = dataOpcode(w.Op, offset == 0, last).In(c.service)
		p.Solicited = last && w.Flags&provider.SendSolicited != 0 && w.Op != provider.OpWrite
		if !c.emitData(&c.path, &p, seq, offset, min(w.Length-offset, c.mtu)) {
			n = 0
		}
	}
	if n > 0 {
		c.noteSent(at, at+position(n), p.AckReq)
	}
	return n
}

func dataOpcode(op provider.Opcode, first, last bool) ib.Opcode {
	opcode := ib.SendMiddle
	switch {
	case op == provider.OpSendInv && first && last:
		opcode = ib.SendOnlyInv
	case op == provider.OpSendInv && last:
		opcode = ib.SendLastInv
	case first && last:
		opcode = ib.SendOnly
	case first:
		opcode = ib.SendFirst
	case last:
		opcode = ib.SendLast
	}
	if last && op.HasImm() {
		opcode++
	}
	if !op.IsSend() {
		opcode += ib.WriteFirst - ib.SendFirst
	}
	return opcode
}

// emitData writes a packet with some of a request's data, and reports whether it could.
func (c *Conn) emitData(to *path, p *ib.Packet, seq queue.Seq, offset, size int) bool {
	packet, room := c.begin(to, p, size)
	if packet == nil {
		return false
	}
	if size >= fusedSize {
		if region, data := c.pair.Requester().Contiguous(seq, offset, size); region != nil && c.fuse(packet, p.Opcode.HeaderSize(), region, data) {
			return true
		}
	}
	if !c.pair.Requester().Gather(seq, offset, room) {
		return false
	}
	c.commit(packet)
	return true
}

// emitFetch writes an atomic, or a read of the rest of the piece that holds a
// position. The pieces are fixed, since a responder may refuse a duplicate that
// is not within one read that it has seen.
func (c *Conn) emitFetch(p *ib.Packet, w *provider.SendWR, at position, offset int) int {
	fresh := at >= c.highest
	if fresh && len(c.fetches) >= int(c.pair.Attr().MaxReadsOut) {
		return 0
	}
	n := 1
	switch p.AckReq = true; w.Op {
	case provider.OpCompareSwap:
		p.Opcode, p.Swap, p.Compare = ib.CompareSwap, w.Swap, w.CompareAdd
	case provider.OpFetchAdd:
		p.Opcode, p.Swap = ib.FetchAdd, w.CompareAdd
	default:
		piece := min(readBytes, readPackets*c.mtu)
		length := min(w.Length-offset, piece-offset%piece)
		p.Opcode, p.Addr, p.Length, n = ib.ReadRequest, w.Addr+uint64(offset), uint32(length), c.packets(length)
	}
	if !c.put(&c.path, p) {
		return 0
	}
	if fresh {
		c.fetches = append(c.fetches, span{at, at + position(n)})
	}
	return n
}
