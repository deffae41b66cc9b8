package roce

import (
	"fmt"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// receiveUnreliable takes a UC packet. A gap ends the message that it falls in.
func (c *Conn) receiveUnreliable(a *arrival) {
	pair := c.pair
	inSequence := a.PSN == c.expected
	c.expected = a.PSN.Add(1)
	switch {
	case !a.Opcode.Is(ib.First) && (!inSequence || !pair.Responder().Open()):
		pair.Responder().Abandon()
		c.drop(a, queue.DropSequence, "an earlier packet of its message was lost or dropped")
	case !c.fitsMTU(a):
		pair.Responder().Abandon()
		c.drop(a, queue.DropBadRequest, queue.WrongMTU.String())
	default:
		var k queue.Packet
		translate(&k, a, nil)
		c.respond(a, &k)
	}
}

// respond hands the pair a packet that nobody will send again.
func (c *Conn) respond(a *arrival, k *queue.Packet) {
	pair := c.pair
	rejected := pair.Counted(queue.DropBadRequest)
	switch verdict := pair.Responder().Respond(k); {
	case verdict == queue.NoReceive:
		pair.Responder().Abandon()
		c.drop(a, queue.DropNoReceive, "no receive is posted")
	case c.host.DropLog == nil:
	case verdict != queue.Done:
		c.host.explain(a, queue.DropBadRequest, verdict.String()+"; the QP is in the error state")
	case pair.Counted(queue.DropBadRequest) != rejected:
		c.host.explain(a, queue.DropBadRequest, pair.Responder().Rejection().String())
	}
}

func (c *Conn) receiveDatagram(a *arrival) {
	if len(a.Payload) > c.mtu {
		c.drop(a, queue.DropBadRequest, "it is longer than the port's MTU")
		return
	}
	var header [ib.GRHSize]byte
	grh := ib.GRH{Source: a.burst.Source, Dest: a.burst.Dest, HopLimit: a.burst.HopLimit, TrafficClass: a.burst.TrafficClass}
	grh.Put(&header, len(a.Payload), a.Opcode.Is(ib.HasImm))
	var k queue.Packet
	translate(&k, a, nil)
	k.SrcQPN, k.QKey = provider.QPN(a.SrcQPN), provider.QKey(a.QKey)
	k.Last, k.Data = false, header[:]
	k.Rest = len(a.Payload)
	tooLong := c.pair.Counted(queue.DropTooLong)
	c.respond(a, &k)
	switch {
	case c.pair.Responder().Open():
		k.First, k.Last = false, true
		k.Data = a.Payload
		c.respond(a, &k)
	case c.host.DropLog == nil:
	case k.QKey != c.pair.Attr().QKey:
		c.host.explain(a, queue.DropBadQKey, fmt.Sprintf("its Q_Key is %#x, and the QP's is %#x", k.QKey, c.pair.Attr().QKey))
	case c.pair.Counted(queue.DropTooLong) != tooLong:
		c.host.explain(a, queue.DropTooLong, fmt.Sprintf("it needs a receive of %d bytes, with its header: post larger buffers", ib.GRHSize+k.Rest))
	}
}

// sendDatagrams is the requester of a UD pair that has no other transport.
func (c *Conn) sendDatagrams() {
	if c.host.SharedMemory != nil {
		return
	}
	for w := c.pair.Requester().Next(); w != nil && c.Put(w); w = c.pair.Requester().Next() {
		c.pair.Requester().Sent(w)
		c.pair.Requester().Complete(c.pair.Requester().Transmitted())
	}
}

// Put writes the UD request in transmission, which Flush then sends. It reports
// false if the request has failed, or must wait; the pair is told when to try again.
func (c *Conn) Put(w *provider.SendWR) bool {
	if c.paused() {
		return false
	}
	h, grh := c.host, w.AH.(queue.Destination).GRH()
	to := path{h.find(grh.Source), grh.Dest, grh.TrafficClass, grh.HopLimit}
	if to.endpoint == nil {
		c.pair.Count(queue.DropSendFailed)
		return true
	}
	p := ib.Packet{
		Opcode: dataOpcode(w.Op, true, true).In(ib.UD), Solicited: w.Flags&provider.SendSolicited != 0,
		DestQPN: uint32(w.QPN), PSN: c.psn(c.next), QKey: uint32(w.QKey), SrcQPN: uint32(c.pair.Number()), Imm: w.Imm,
	}
	if to.dest.Addr().IsMulticast() {
		if mark := h.marked(p.SrcQPN); h.SharedMemory != nil {
			p.PSN = mark
		} else if p.PSN == mark {
			p.PSN = mark.Add(1)
		}
	}
	c.now = h.Now()
	if !c.emitData(&to, &p, c.pair.Requester().Transmitted(), 0, w.Length) {
		return false
	}
	c.next++
	c.pace()
	return true
}
