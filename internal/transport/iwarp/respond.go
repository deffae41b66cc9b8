package iwarp

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// MaxReads is the most reads of a peer's that wait for their response. It may send so many
// whatever was agreed, since MPA's first revision agrees on nothing.
const MaxReads = 128

// take carries out a whole FPDU, whose header is current. It reports false if the FPDU
// must wait, or has ended the connection.
func (c *Conn) take(fpdu, payload []byte) bool {
	h := &c.current
	switch {
	case h.Op == wire.OpTerminate:
		c.terminated(payload)
		return false
	case c.awaited != 0:
		return c.takeReady(fpdu, payload)
	case c.held && !c.awaitsAnswer:
		c.held = false
	}
	if h.Op == wire.OpReadRequest {
		return c.takeRead(fpdu, payload, false)
	}
	return c.place(fpdu, payload)
}

// takeReady takes the ready-to-receive message, which touches no queue (RFC 6581, 9.2).
func (c *Conn) takeReady(fpdu, payload []byte) bool {
	h := &c.current
	r, isRead := wire.ParseReadRequest(payload)
	switch empty := h.Length == 0 && h.Last; {
	case h.Op == wire.OpWrite && empty && c.awaited&wire.ReadyWrite != 0:
	case h.Op.IsSend() && empty && c.awaited&wire.ReadySend != 0 && h.MSN == 1:
		c.receives++
	case h.Op == wire.OpReadRequest && isRead && r.Length == 0 && c.awaited&wire.ReadyRead != 0:
		if !c.takeRead(fpdu, payload, true) {
			return false
		}
	default:
		return c.violate(wire.CauseNoReady, fpdu)
	}
	c.awaited, c.held = 0, false
	c.notify(provider.CMEvent{Type: provider.CMEstablished})
	return true
}

func (c *Conn) takeRead(fpdu, payload []byte, ready bool) bool {
	h := &c.current
	r, ok := wire.ParseReadRequest(payload)
	switch {
	case h.MSN != c.requests+1:
		return c.violate(wire.CauseBadMSN, fpdu)
	case h.Offset != 0:
		return c.violate(wire.CauseBadOffset, fpdu)
	case len(payload) > wire.ReadRequestSize:
		return c.violate(wire.CauseTooLong, fpdu)
	case !ok || !h.Last:
		return c.violate(wire.CauseBadStream, fpdu)
	case len(c.replies)-c.nextReply == MaxReads:
		return c.violate(wire.CauseNoBuffer, fpdu)
	}
	if !ready {
		if !c.pair.Responder().MayRead(source(&r)) {
			c.transmit() // the reads before it have done no wrong
		}
		if !c.live() {
			return false
		}
		if v := c.pair.Responder().AdmitRead(source(&r)); v != queue.Done {
			return c.refuse(v, h.Op, source(&r), fpdu)
		}
	}
	if c.nextReply > 0 && len(c.replies) == cap(c.replies) || c.nextReply == len(c.replies) {
		c.replies, c.nextReply = c.replies[:copy(c.replies, c.replies[c.nextReply:])], 0
	}
	c.replies = append(c.replies, r)
	c.requests++
	return true
}

// place puts the current payload where it belongs, and reports as take does.
func (c *Conn) place(fpdu, data []byte) bool {
	h := &c.current
	k := queue.Packet{Op: provider.OpWrite, First: true, Last: true, Data: data}
	switch {
	case h.Op == wire.OpReadResponse:
		return c.placeResponse(fpdu, data)
	case h.Op == wire.OpWrite && h.Length == 0 && h.STag == readyTag: // a nudge, which needs no right
		return true
	case h.Op == wire.OpWrite: // a segment says nothing of the others, so each is a request
		k.Target = provider.SGE{Addr: h.Offset, Length: uint32(h.Length), Key: provider.Key(h.STag)}
	case h.MSN != c.receives+1:
		return c.violate(wire.CauseBadMSN, fpdu)
	case h.Offset != uint64(c.received):
		return c.violate(wire.CauseBadOffset, fpdu)
	default:
		k.Op, k.Solicited = provider.OpSend, h.Op.Solicits()
		k.First, k.Last = !c.sending, h.Last
		if h.Op.Invalidates() {
			k.Op, k.Imm = provider.OpSendInv, uint32(h.STag)
		}
	}
	if k.Op != provider.OpSend || !k.First || !k.Last || !c.pair.Responder().RespondShort(data, 0, flags(k.Solicited)) {
		switch v := c.pair.Responder().Respond(&k); v {
		case queue.Done:
		case queue.NoReceive:
			c.starve()
			return false
		default:
			return c.refuse(v, h.Op, k.Target, fpdu)
		}
	}
	if k.Op.IsSend() {
		c.sending, c.hunger = !k.Last, 0
		if k.Last {
			c.receives, c.received = c.receives+1, 0
		} else {
			c.received += h.Length
		}
	}
	return true
}

func flags(solicited bool) provider.WCFlags {
	if solicited {
		return provider.WCSolicited
	}
	return 0
}

func (c *Conn) placeResponse(fpdu, data []byte) bool {
	h := &c.current
	if cause := c.checkResponse(); cause != wire.NoCause {
		return c.violate(cause, fpdu)
	}
	if c.awaitsAnswer {
		if h.Last {
			c.answered, c.awaitsAnswer, c.held = c.answered+1, false, false
		}
		return true
	}
	if !c.pair.Requester().Scatter(c.fetched, data) {
		return false
	}
	c.fetched += len(data)
	if h.Last {
		c.answered, c.fetched = c.answered+1, 0
		if c.pair.Requester().Complete(c.pair.Requester().Completed() + 1); c.out.len() == 0 {
			c.complete()
		}
	}
	return true
}

// checkResponse checks a segment against the oldest read, and makes that the oldest request.
func (c *Conn) checkResponse() wire.Cause {
	h, left := &c.current, 0
	if c.reads == c.answered {
		return wire.CauseBadOpcode
	}
	if !c.awaitsAnswer {
		c.pair.Requester().Complete(c.oldestRead()) // the peer has had those before it
		left = c.pair.Requester().Request(c.pair.Requester().Completed()).Length - c.fetched
	}
	switch {
	case h.Length > 0 && h.STag != sinkTag(c.answered+1):
		return wire.CauseTag
	case h.Length > 0 && h.Offset != uint64(c.fetched), h.Length > left, h.Last && h.Length < left:
		return wire.CauseBounds
	}
	return wire.NoCause
}
