package queue

import (
	"fmt"

	"github.com/weft/weft/internal/provider"
)

// fit is how a message and the oldest receive go together.
type fit uint8

const (
	fits fit = iota
	noneWaits
	tooSmall
)

// holdReceive sets p.recv to the oldest receive, and reports whether there is one.
func (p *Pair) holdReceive() bool { return p.recv != nil || p.holdReceiveFor(0) == fits }

// holdReceiveFor is holdReceive, for a message that is dropped unless it fits. A receive
// that is too small stays the oldest, and an SRQ keeps it for all its pairs.
func (p *Pair) holdReceiveFor(size int) fit {
	switch {
	case p.recv != nil:
	case p.rq.head != p.rq.tail:
		p.hold(p.rq.at(p.rq.head))
	case p.SRQ == nil:
		p.starved = true
		return noneWaits
	default:
		found := p.SRQ.take(p, size)
		if found != fits {
			p.starved = p.starved || found == noneWaits
			return found
		}
		p.hold(&p.taken)
	}
	if size > p.capacity {
		return tooSmall
	}
	return fits
}

func (p *Pair) hold(w *provider.RecvWR) { p.recv, p.capacity = w, capacityOf(w) }

func capacityOf(w *provider.RecvWR) int {
	capacity := 0
	for i := range w.SGL {
		capacity += int(w.SGL[i].Length)
	}
	return min(capacity, MaxMessage)
}

func (p *Pair) resume() {
	p.starved = false
	if p.link != nil {
		p.link.Resume()
	}
}

func (p *Pair) completeReceive(status provider.Status, cause *string) *provider.WC {
	wc := p.stage(p.RecvCQ, &p.received)
	wc.ID, wc.Op, wc.Status, wc.Cause = p.recv.ID, provider.OpRecv, status, cause
	if p.SRQ == nil {
		p.rq.head++
	}
	p.recv, p.open = nil, false
	return wc
}

func (p *Pair) deliver(k *Packet, op provider.Opcode) *provider.WC {
	wc := p.completeReceive(provider.StatusSuccess, nil)
	wc.Op, wc.Length = op, uint32(p.placed)
	if k.Op.HasImm() {
		wc.Imm, wc.Flags = k.Imm, provider.WCHasImm
	}
	if k.Solicited {
		wc.Flags |= provider.WCSolicited
	}
	if p.Type == provider.UD {
		wc.SrcQPN = k.SrcQPN
		wc.Flags |= provider.WCHasGRH | p.family
	}
	p.Counts[CountReceived]++
	return wc
}

// failReceive ends the receive, and with it the pair, whatever its type.
func (p *Pair) failReceive(v Verdict, status provider.Status, cause string) Verdict {
	p.completeReceive(status, &cause)
	p.enterError(fmt.Sprintf("a receive failed (%v: %s)", status, cause))
	return v
}

func (p *Pair) flushReceives() {
	for p.recv != nil || p.rq.head != p.rq.tail {
		p.holdReceive()
		p.completeReceive(provider.StatusFlushed, p.cause)
	}
}

func (p *Pair) discardReceives() {
	if p.SRQ != nil && p.starved {
		p.SRQ.forget(p)
	}
	p.rq.head = p.rq.tail
	p.responder = responder{rq: p.rq}
}
