package queue

import (
	"encoding/binary"
	"fmt"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

// Packet is a piece of a peer's request, of any size.
type Packet struct {
	Op          provider.Opcode
	First, Last bool
	Solicited   bool
	Imm         uint32 // or the key that OpSendInv ends
	SrcQPN      provider.QPN
	// Data is the payload of a send or write, and room for the response to a read
	// or atomic. A datagram's payload starts with its GRH.
	Data []byte

	// These are read from the first packet of a request.
	Target           provider.SGE // all that a one-sided request touches
	CompareAdd, Swap uint64
	QKey             provider.QKey
	Rest             int // of a datagram that comes in two pieces: the length of the second
}

// responder is the receive side of a Pair.
type responder struct {
	rq       ring[provider.RecvWR]
	recv     *provider.RecvWR // is being filled, and is still in rq or is taken
	capacity int              // of recv
	taken    provider.RecvWR  // from the SRQ
	starved  bool             // Respond gave NoReceive, and the link waits for Resume

	// The request in progress.
	open   bool
	op     provider.Opcode
	target provider.SGE
	placed int
	family provider.WCFlags // of a datagram

	rejection      Verdict // the last
	established    bool
	lastReceiveDue bool
}

// Respond carries out a packet. The pair must be Receiving.
func (p *Pair) Respond(k *Packet) Verdict {
	if k.First {
		if v := p.begin(k); !p.open || v != Done {
			return v
		}
	} else if !p.open && p.Type != provider.RC {
		return Done // the rest of a message that was dropped
	} else if !p.open || k.Op.IsSend() != p.op.IsSend() || k.Op.Needs() != p.op.Needs() {
		return p.Reject(BadRequest)
	}
	if k.Op == provider.OpSendInv {
		return p.respondInvalidating(k)
	}
	if k.Op.IsSend() {
		return p.respondSend(k)
	}
	return p.respondOneSided(k)
}

// begin runs the checks of a first packet, in the standard's order, and opens the
// request unless it is dropped.
func (p *Pair) begin(k *Packet) Verdict {
	if p.open && p.Type == provider.RC || !p.Type.Takes(k.Op) || k.Op.IsLocal() {
		return p.Reject(BadRequest)
	}
	p.open = false
	if !p.established {
		p.established = true
		if p.Attr.State == provider.StateRTR && p.Type.Connected() {
			p.Raise(provider.EventEstablished)
		}
	}
	if p.Type == provider.UD {
		return p.beginDatagram(k)
	}
	if !k.Op.IsSend() {
		switch {
		case p.Attr.Access&k.Op.Needs() == 0:
			return p.Reject(NotAllowed)
		case k.Op.Fetches() && p.Attr.MaxReadsIn == 0:
			return p.Reject(NoReadDepth)
		case k.Op.IsAtomic() && (k.Target.Addr%mem.WordSize != 0 || k.Target.Length != mem.WordSize || len(k.Data) != mem.WordSize):
			return p.Reject(BadRequest)
		}
		p.target = k.Target
	}
	if (k.Op.IsSend() || k.Op.HasImm()) && !p.holdReceive() {
		return NoReceive
	}
	p.open, p.op, p.placed = true, k.Op, 0
	return Done
}

// beginDatagram drops what does not fit its receive: anybody can send to a UD pair, so no
// datagram may fail it.
func (p *Pair) beginDatagram(k *Packet) Verdict {
	if k.QKey != p.Attr.QKey {
		p.Drop(DropBadQKey)
		return Done
	}
	switch p.holdReceiveFor(len(k.Data) + k.Rest) {
	case noneWaits:
		return NoReceive
	case tooSmall:
		p.Drop(DropTooLong)
		return Done
	}
	p.family = 0
	if len(k.Data) > 0 && k.Data[0] == 0 {
		p.family = provider.WCIPv4
	}
	p.open, p.op, p.placed = true, k.Op, 0
	return Done
}

// Grants returns the one-sided operations that Respond lets the peer start.
func (p *Pair) Grants() provider.Access {
	if p.Type == provider.RC && p.Attr.MaxReadsIn > 0 {
		return p.Attr.Access
	}
	return p.Attr.Access & provider.AccessRemoteWrite
}

func (p *Pair) respondSend(k *Packet) Verdict {
	if len(k.Data) > p.capacity-p.placed {
		if p.Type == provider.UD { // its first piece has lied
			p.Drop(DropTooLong)
			return Done
		}
		cause := fmt.Sprintf("a message of at least %d bytes met a receive of %d: post larger buffers", p.placed+len(k.Data), p.capacity)
		return p.failReceive(TooLong, provider.StatusLocalLength, cause)
	}
	if denial := p.transfer(p.receivePD(), p.recv.SGL, p.placed, k.Data, provider.AccessLocalWrite); denial != mem.Allowed {
		return p.failReceive(BadReceive, provider.StatusLocalProtection, badSGE(denial))
	}
	p.placed += len(k.Data)
	if k.Last {
		p.deliver(k, provider.OpRecv)
	}
	return Done
}

func (p *Pair) receivePD() mem.PD {
	if p.SRQ != nil {
		return p.SRQ.pd
	}
	return p.PD
}

func (p *Pair) respondOneSided(k *Packet) Verdict {
	left := int(p.target.Length) - p.placed
	if len(k.Data) > left || k.Last && len(k.Data) < left {
		return p.Reject(BadRequest)
	}
	if k.Op.HasImm() && !p.holdReceive() {
		return NoReceive
	}
	// An empty request names no memory, so its key is not checked.
	if len(k.Data) > 0 {
		if denial := p.access(k); denial != mem.Allowed {
			v := denied + Verdict(denial)
			if k.Op.HasImm() && p.Type == provider.RC {
				p.completeReceive(provider.StatusLocalAccess, new(v.String()))
			}
			return p.Reject(v)
		}
	}
	p.placed += len(k.Data)
	if k.Last && k.Op.HasImm() {
		p.deliver(k, provider.OpRecvWriteImm)
	}
	p.open = !k.Last
	return Done
}

// access checks the whole target anew for each packet, since its region may close.
func (p *Pair) access(k *Packet) mem.Denial {
	return p.Regions.Reach(p.PD, &p.binder, p.target, k.Op.Needs(), func(region *mem.Region, addr uint64) mem.Denial {
		switch at := region.Slice(addr+uint64(p.placed), len(k.Data)); {
		case k.Op.IsAtomic():
			old, denial := region.Atomic(addr, p.op, k.CompareAdd, k.Swap)
			binary.NativeEndian.PutUint64(k.Data, old)
			return denial
		case k.Op == provider.OpRead:
			return mem.Stood(region.Copy(k.Data, at))
		default:
			return mem.Stood(region.Copy(at, k.Data))
		}
	})
}

// Reject ends the request in progress for a fault of the peer's. An RC pair enters
// ERROR; the others drop the message, and give Done.
func (p *Pair) Reject(v Verdict) Verdict {
	if p.rejection = v; p.Type != provider.RC {
		p.Drop(DropBadRequest)
		return Done
	}
	p.enterError("the peer's request was rejected: " + v.String())
	if v.Status() == provider.StatusRemoteAccess {
		p.Raise(provider.EventQPAccessError)
	} else {
		p.Raise(provider.EventQPRequestError)
	}
	return v
}

// Drop counts a message, and ignores its remaining packets. Its receive, if it had
// one, goes to the next message.
func (p *Pair) Drop(why Counter) {
	p.Counts[why]++
	p.open = false
}

// Rejection returns the last verdict that Reject was given.
func (p *Pair) Rejection() Verdict { return p.rejection }

// Open reports whether a request has begun and not ended.
func (p *Pair) Open() bool { return p.open }

// Abandon forgets the request in progress, whose sender has gone.
func (p *Pair) Abandon() { p.open = false }
