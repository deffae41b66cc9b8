package roce

import (
	"fmt"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// unreliableResponder takes the packets of UC and UD. Nobody sends those again, so it answers none,
// and a fault drops only its own message.
type unreliableResponder struct {
	qp       *qpContext
	queue    *queue.Responder
	expected ib.PSN
}

// receive takes a UC packet. A gap ends the message that it falls in.
func (u *unreliableResponder) receive(a *arrival) {
	continues := a.PSN == u.expected && u.queue.Open()
	u.expected = a.PSN.Add(1)
	switch {
	case !a.Opcode.Is(ib.First) && !continues:
		u.abandon(a, queue.DropSequence, "an earlier packet of its message was lost or dropped")
	case !u.qp.fitsMTU(a):
		u.abandon(a, queue.DropBadRequest, queue.WrongMTU.String())
	default:
		var k queue.Packet
		a.translate(&k, nil)
		u.respond(a, &k)
	}
}

// receiveDatagram hands the pair a UD packet in two pieces: its GRH, and then its payload.
func (u *unreliableResponder) receiveDatagram(a *arrival) {
	if len(a.Payload) > u.qp.mtu {
		u.qp.drop(a, queue.DropBadRequest, "it is longer than the port's MTU")
		return
	}
	var header [ib.GRHSize]byte
	grh := ib.GRH{Source: a.burst.Source, Dest: a.burst.Dest, HopLimit: a.burst.HopLimit, TrafficClass: a.burst.TrafficClass}
	grh.Put(&header, len(a.Payload), a.Opcode.Is(ib.HasImm))
	var k queue.Packet
	a.translate(&k, nil)
	k.SrcQPN, k.QKey = provider.QPN(a.SrcQPN), provider.QKey(a.QKey)
	k.Last, k.Data = false, header[:]
	k.Rest = len(a.Payload)
	u.respond(a, &k)
	if u.queue.Open() {
		k.First, k.Last = false, true
		k.Data = a.Payload
		u.respond(a, &k)
	}
}

// respond hands the pair a packet, and explains what the pair has dropped.
func (u *unreliableResponder) respond(a *arrival, k *queue.Packet) {
	h := u.qp.host
	verdict, dropped := u.queue.RespondUnreliable(k)
	switch {
	case verdict == queue.NoReceive:
		u.abandon(a, queue.DropNoReceive, "no receive is posted")
	case h.DropLog == nil:
	case verdict != queue.Done:
		h.explain(a, queue.DropBadRequest, verdict.String()+"; the QP is in the error state")
	case dropped.Why == queue.DropBadRequest:
		h.explain(a, dropped.Why, dropped.Rejection.String())
	case dropped.Why == queue.DropBadQKey:
		h.explain(a, dropped.Why, fmt.Sprintf("its Q_Key is %#x, and the QP's is %#x", k.QKey, u.qp.attr.QKey))
	case dropped.Why == queue.DropTooLong:
		h.explain(a, dropped.Why, fmt.Sprintf("it needs a receive of %d bytes, with its header: post larger buffers", ib.GRHSize+k.Rest))
	}
}

func (u *unreliableResponder) abandon(a *arrival, why queue.Counter, reason string) {
	u.queue.Abandon()
	u.qp.drop(a, why, reason)
}
