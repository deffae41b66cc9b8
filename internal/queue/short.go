package queue

import (
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

// This file has shortcuts for short messages, where calls cost more than bytes.
// They decide nothing: each either does what the general path would do with
// success, or declines and leaves the request to it.

// InlineLink is a Link that can transmit a request before it is queued.
type InlineLink interface {
	// TransmitInline transmits the request that comes next, a whole OpSend or
	// OpWrite, and reports whether it could. A write is complete by then. A send
	// ends with the position after Transmitted.
	TransmitInline(op provider.Opcode, flags provider.SendFlags, addr uint64, key provider.Key, data []byte) bool
}

// PostInline implements provider.QP. It takes and releases the lock.
func (p *Pair) PostInline(id uint64, op provider.Opcode, flags provider.SendFlags, addr uint64, key provider.Key, data []byte) bool {
	p.lock.Lock()
	if p.Attr.State != provider.StateRTS || p.next != p.sq.tail || p.sq.room() == 0 || p.inline == nil ||
		len(data) > p.maxInline || !p.inline.TransmitInline(op, flags, addr, key, data) {
		p.lock.Unlock()
		return false
	}
	w := p.sq.at(p.next)
	w.ID, w.Op, w.Flags, w.Length, w.Call = id, op, flags, len(data), nil
	p.next++
	if p.sq.tail++; flags&provider.SendSignaled != 0 {
		p.awaited = p.next
	}
	if op == provider.OpWrite {
		p.Complete(p.next)
	}
	p.Unlock()
	return true
}

// Ready returns requests that may be transmitted now, if they are Short.
func (p *Pair) Ready() provider.Slots[provider.SendWR] {
	ready := provider.Slots[provider.SendWR]{Ring: p.sq.slots, First: uint32(p.next)}
	if p.Attr.State == provider.StateRTS && !p.started && p.failure == nil {
		ready.Len = uint32(p.sq.tail - p.next)
	}
	return ready
}

// Short returns the data of a send or write that needs no fence and no look-up,
// or nil. Once it is copied, the caller must ask Stood.
func (p *Pair) Short(w *provider.SendWR) []byte {
	if w.Flags&(provider.SendInline|provider.SendFence) == provider.SendInline {
		return w.Inline[:w.Length]
	}
	return p.gathered(w)
}

func (p *Pair) gathered(w *provider.SendWR) []byte {
	if w.Flags&provider.SendFence != 0 || len(w.SGL) != 1 || w.Op.Fetches() {
		return nil
	}
	return p.source.Find(&w.SGL[0])
}

// Stood reports whether the data from Short was still the request's when it was copied.
func (p *Pair) Stood(w *provider.SendWR) bool {
	return w.Flags&provider.SendInline != 0 || p.source.Stands()
}

// SentShort is Sent, for the first n requests that Ready gave.
func (p *Pair) SentShort(n int) { p.next += Seq(n) }

// RespondShort is Respond, for a whole send on a connected pair. It reports
// whether it took the message.
func (p *Pair) RespondShort(data []byte, imm uint32, flags provider.WCFlags) bool {
	n := len(p.received)
	if p.recv != nil || p.open || p.rq.head == p.rq.tail || n == cap(p.received) || !p.established {
		return false
	}
	w := p.rq.at(p.rq.head)
	if len(w.SGL) == 0 {
		return false
	}
	buf := p.sink.Find(&w.SGL[0])
	if len(data) > len(buf) || buf == nil {
		return false
	}
	if len(data) == mem.WordSize {
		mem.CopyWord(buf, data)
	} else {
		mem.Copy(buf[:len(data)], data)
	}
	p.received = p.received[:n+1]
	wc := &p.received[n]
	wc.ID, wc.Op, wc.Length, wc.Imm, wc.Flags = w.ID, provider.OpRecv, uint32(len(data)), imm, flags
	wc.QPN, wc.Status, wc.Timestamp = p.Number, provider.StatusSuccess, 0
	if wc.Cause != nil {
		wc.Cause = nil
	}
	p.rq.head++
	p.Counts[CountReceived]++
	return true
}

// MayOverrun reports whether a batch of receives could overrun their CQ. A transport must then take
// all that it would without a shortcut, or the program would be spared what a NIC does to it.
func (p *Pair) MayOverrun() bool {
	return min(int(p.rq.tail-p.rq.head), Batch) > p.RecvCQ.Size()-p.RecvCQ.Pending()
}

// Lends reports whether the pair's new completions can go straight to a poller of
// cq that takes most, and never enter the CQ. If so, the poller gets them from
// Lend, and its EndPoll releases the lock.
func (p *Pair) Lends(cq *CQ, most int) bool {
	if cq != p.RecvCQ || len(p.received) == 0 || len(p.sent) > 0 {
		return false
	}
	return len(p.received) <= min(most, cq.Size()) && cq.isIdle()
}

// isIdle reports whether nobody would notice that a completion has not passed through the CQ.
func (c *CQ) isIdle() bool {
	return c.Pending() == 0 && c.clock == nil && !c.armed.Load()
}

// Lend returns the completions that Lends has found.
func (p *Pair) Lend() provider.Slots[provider.WC] {
	return provider.Slots[provider.WC]{Ring: p.received[:cap(p.received)], Len: uint32(len(p.received))}
}

// EndPoll implements provider.Loan.
func (p *Pair) EndPoll(int) {
	p.received = p.received[:0]
	p.Unlock()
}
