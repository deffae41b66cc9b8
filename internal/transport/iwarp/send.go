package iwarp

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// sender is the half of a Conn that writes. Every FPDU is staged in out, and its CRC is that
// of the copy, since the program may change its memory at any time.
type sender struct {
	out     *buffer
	blocked bool  // waits until the stream is writable
	cut     error // why nothing more can be written
	summed  partialSum
	mss     int
	long    uint // messages of more than one FPDU

	sends, reads wire.MSN // the last that were staged
	answered     wire.MSN // the last read whose response is complete

	replies     []wire.ReadRequest // the peer's reads, from nextReply on
	nextReply   int
	replyOffset int
	replyTurn   bool
}

const (
	// turnSize is the most that a conn sends before others get their turn.
	turnSize = 2 << 20
	// minMSS keeps a peer's tiny segments from making FPDUs that are all header.
	minMSS = 256
	// mssEvery long messages, the MSS is read again: it grows with TCP's window.
	mssEvery = 8
)

// transmit writes until there is nothing left, or the conn is blocked.
func (c *Conn) transmit() {
	if !c.live() {
		return
	}
	c.blocked = c.cut == nil && !c.flush()
	for start := c.bytesOut; !c.blocked && !c.held && c.cut == nil && c.live(); {
		if c.bytesOut-start >= turnSize {
			c.blocked = true
			break
		}
		full := c.fill()
		c.blocked = !c.flush()
		if !full && !c.pair.Requester().LocalDue() {
			break
		}
	}
	c.blocked = c.blocked && c.cut == nil
	c.update()
}

// fill stages messages, and reports whether it has stopped because the buffer is full.
func (c *Conn) fill() (full bool) {
	for c.live() {
		if c.out != nil && len(c.out.free()) < min(c.mss, wire.MaxSize)+terminateRoom {
			return true
		}
		var w *provider.SendWR
		replying := c.nextReply < len(c.replies)
		// Messages are not interleaved, since siw has one place for a tagged one.
		if !replying || c.replyOffset == 0 && (!c.replyTurn || c.pair.Requester().Offset() > 0) {
			w = c.pair.Requester().Next()
		}
		switch {
		case w != nil:
			c.stageRequest(w)
		case replying:
			c.stageReply()
		default:
			return false
		}
	}
	return false
}

// header returns that of a send's or a write's FPDU at an offset.
func (c *Conn) header(w *provider.SendWR, offset int) wire.Header {
	h := wire.Header{Op: wire.OpSend, MSN: c.sends + 1, Offset: uint64(offset)}
	switch solicited := w.Flags&provider.SendSolicited != 0; {
	case w.Op == provider.OpWrite:
		h = wire.Header{Op: wire.OpWrite, STag: wire.STag(w.RKey), Offset: w.Addr + uint64(offset)}
	case w.Op == provider.OpSendInv && solicited:
		h.Op, h.STag = wire.OpSendSolicitedInvalidate, wire.STag(w.Imm)
	case w.Op == provider.OpSendInv:
		h.Op, h.STag = wire.OpSendInvalidate, wire.STag(w.Imm)
	case solicited:
		h.Op = wire.OpSendSolicited
	}
	c.size(&h, offset, w.Length)
	return h
}

// size cuts an FPDU from a message.
func (c *Conn) size(h *wire.Header, offset, length int) {
	if offset == 0 && length > h.Op.MaxPayload(c.mss) {
		if c.long++; c.long%mssEvery == 1 && c.out.len() == 0 {
			c.mss = max(c.stream.MSS(), minMSS)
		}
	}
	h.Length = min(length-offset, h.Op.MaxPayload(c.mss))
	h.Last = offset+h.Length == length
}

func (c *Conn) stageRequest(w *provider.SendWR) {
	if w.Op == provider.OpRead {
		c.stageRead(w.Length, wire.STag(w.RKey), w.Addr)
		c.sent(w)
		return
	}
	h := c.header(w, c.pair.Requester().Offset())
	fpdu, at := c.open(&h)
	payload := fpdu[at:][:h.Length]
	if w.Flags&provider.SendInline != 0 {
		copy(payload, w.Inline[c.pair.Requester().Offset():])
	} else if !c.gatherSummed(fpdu, at, h.Length) && !c.pair.Requester().Gather(c.pair.Requester().Transmitted(), c.pair.Requester().Offset(), payload) {
		return
	}
	c.seal(fpdu)
	c.advance(w, &h)
}

// gatherSummed copies a payload and sums it in one pass, if it is worth it and can be done.
func (c *Conn) gatherSummed(fpdu []byte, at, length int) bool {
	if length < fusedSize {
		return false
	}
	region, data := c.pair.Requester().Contiguous(c.pair.Requester().Transmitted(), c.pair.Requester().Offset(), length)
	if region != nil && region.Touch(func() { c.copyIn(fpdu, at, data) }) {
		return true
	}
	c.summed = partialSum{}
	return false
}

func (c *Conn) advance(w *provider.SendWR, h *wire.Header) {
	c.pair.Requester().Seek(c.pair.Requester().Offset() + h.Length)
	if h.Last {
		c.sent(w)
	}
}

func (c *Conn) sent(w *provider.SendWR) {
	if w.Op.IsSend() {
		c.sends++
	}
	c.pair.Requester().Sent(w)
	c.replyTurn = true
}

// sinkTag names the buffer of a read. It is not the region's key, so the peer gains no
// right to the region.
func sinkTag(read wire.MSN) wire.STag { return wire.STag(read) | 1<<31 }

func (c *Conn) stageRead(length int, source wire.STag, offset uint64) {
	c.reads++
	r := wire.ReadRequest{Sink: sinkTag(c.reads), Length: uint32(length), Source: source, SourceOffset: offset}
	var payload [wire.ReadRequestSize]byte
	c.stage(&wire.Header{Op: wire.OpReadRequest, Last: true, MSN: c.reads}, r.Append(payload[:0]))
}

func (c *Conn) stageReply() {
	r := &c.replies[c.nextReply]
	h := wire.Header{Op: wire.OpReadResponse, STag: r.Sink, Offset: r.SinkOffset + uint64(c.replyOffset)}
	c.size(&h, c.replyOffset, int(r.Length))
	fpdu, at := c.open(&h)
	if h.Length > 0 {
		if v := c.pair.Responder().Fetch(source(r), c.replyOffset, h.Length, func(data []byte) { c.copyIn(fpdu, at, data) }); v != queue.Done {
			c.summed = partialSum{}
			c.refuse(c.pair.Responder().Reject(v), wire.OpReadRequest, source(r), nil)
			return
		}
	}
	c.seal(fpdu)
	if c.replyOffset += h.Length; h.Last {
		c.nextReply, c.replyOffset, c.replyTurn = c.nextReply+1, 0, false
	}
}

func source(r *wire.ReadRequest) provider.SGE {
	return provider.SGE{Addr: r.SourceOffset, Length: r.Length, Key: provider.Key(r.Source)}
}

// flush writes what is staged, and reports whether TCP has it all.
func (c *Conn) flush() bool {
	if c.out == nil {
		return true
	}
	if c.out.len() > 0 {
		c.out.from += c.write(c.out.bytes())
		if c.out.len() > 0 {
			return false
		}
	}
	c.host.giveBack(&c.out)
	c.complete()
	return true
}

// write leaves an error to the receiver, which may find a Terminate before it.
func (c *Conn) write(b []byte) int {
	n, err := c.stream.Write(b)
	if err != nil {
		c.cut = err
	}
	c.bytesOut += uint64(n)
	return n
}

// complete ends the requests up to the oldest read. TCP must have all that is staged.
func (c *Conn) complete() {
	if c.live() {
		c.pair.Requester().Complete(c.oldestRead())
	}
}

// oldestRead returns the position of the oldest read in flight, or else of the next request.
func (c *Conn) oldestRead() queue.Seq {
	if c.reads == c.answered {
		return c.pair.Requester().Transmitted()
	}
	seq := c.pair.Requester().Completed()
	for seq != c.pair.Requester().Transmitted() && c.pair.Requester().Request(seq).Op != provider.OpRead {
		seq++
	}
	return seq
}
