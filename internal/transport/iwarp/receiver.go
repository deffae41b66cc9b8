package iwarp

import (
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// readsPerTurn bounds the reads of one conn before others get their turn.
const readsPerTurn = 32

// receiver cuts the stream into FPDUs, and hands each to its part. An FPDU is staged whole, and
// checked before any of it is placed, so its CRC never depends on memory that the program can change.
type receiver struct {
	conn      *Conn
	in        *buffer
	heard     bool // Some bytes have come.
	continues bool // The last FPDU did not end its message.
	paused    bool // The stream is not read, since the FPDU at the front waits for a receive.
}

// segment is an FPDU whose CRC and header are sound. Its slices are the receiver's.
type segment struct {
	wire.Header
	fpdu, payload []byte
}

// receive reads and carries out what has come, and reports whether there was anything.
func (r *receiver) receive() (worked bool) {
	c, h := r.conn, r.conn.qp.host
	for i := 0; i < readsPerTurn && !c.responder.waits() && c.qp.live(); i++ {
		in := h.borrow(&r.in)
		if in.len() == 0 || len(in.free()) < wire.MaxSize {
			in.compact()
		}
		room := in.free()
		n, err := c.qp.stream.Read(room)
		in.to += n
		if err != nil {
			c.ending.streamEnded(err, in.len() > 0 || r.continues)
		}
		if n > 0 {
			worked, r.heard = true, true
			r.consume()
		}
		if n < len(room) {
			break
		}
	}
	midway := r.continues || r.in.len() > 0 && !c.responder.waits()
	if worked && midway != h.Midway() {
		h.midway.Store(midway)
	}
	r.release()
	return worked
}

func (r *receiver) release() {
	if r.in.len() == 0 {
		r.conn.qp.host.giveBack(&r.in)
	}
}

// consume carries out the whole FPDUs that are staged, until one must wait.
func (r *receiver) consume() {
	for r.in.len() >= wire.MinSize && r.conn.qp.live() {
		size := wire.Size(r.in.bytes())
		if r.in.len() < size || !r.next(r.in.bytes()[:size]) {
			return
		}
		r.in.from += size
	}
}

// next checks and carries out an FPDU. It reports false if that must wait, or has ended the connection.
func (r *receiver) next(fpdu []byte) bool {
	c, end := r.conn, len(fpdu)-wire.CRCSize
	if c.qp.crc && !wire.CRC(0).Add(fpdu[:end]).Matches(fpdu[end:]) {
		return c.ending.violate(wire.CauseCRC, nil)
	}
	s := segment{fpdu: fpdu}
	if cause := s.Parse(fpdu); cause != wire.NoCause {
		return c.ending.violate(cause, fpdu)
	}
	s.payload = fpdu[s.Op.HeaderSize():][:s.Length]
	if !r.take(&s) {
		return false
	}
	r.continues = !s.Last
	c.qp.pair.Count(queue.CountPacketsReceived)
	return true
}

func (r *receiver) take(s *segment) bool {
	c := r.conn
	switch {
	case s.Op == wire.OpTerminate:
		c.ending.terminated(s.payload)
		return false
	case c.opening.awaited != 0:
		return c.opening.takeReady(s)
	}
	c.opening.awaitsPeer = false
	switch s.Op {
	case wire.OpWrite:
		return c.responder.takeWrite(s)
	case wire.OpReadRequest:
		return c.responder.takeRead(s, c.transmit)
	case wire.OpReadResponse:
		return r.takeResponse(s)
	case wire.OpImmediate, wire.OpImmediateSolicited:
		return c.responder.takeImmediate(s)
	case wire.OpAtomicRequest:
		return c.responder.takeAtomic(s)
	case wire.OpAtomicResponse:
		return r.takeAtomicResponse(s)
	}
	return c.responder.takeSend(s)
}

func (r *receiver) takeResponse(s *segment) bool {
	c := r.conn
	if cause := c.requester.checkResponse(s); cause != wire.NoCause {
		return c.ending.violate(cause, s.fpdu)
	}
	if c.requester.queue.Congested() {
		c.responder.postponed, c.responder.byResponse = true, true
		return false
	}
	placed := c.requester.placeResponse(s)
	if placed && s.Last {
		c.sender.complete()
	}
	return placed
}
