package roce

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// A read is cut into requests of at most so much, since nothing else keeps a
// responder from overflowing the requester's socket.
const (
	readBytes   = 64 << 10
	readPackets = 64
)

// opcodes has those of a message's packets, by their place in it.
type opcodes struct{ first, middle, last, only ib.Opcode }

var (
	readOpcodes = opcodes{ib.ReadFirst, ib.ReadMiddle, ib.ReadLast, ib.ReadOnly}
	dataOpcodes = [...]opcodes{
		provider.OpSend:     {ib.SendFirst, ib.SendMiddle, ib.SendLast, ib.SendOnly},
		provider.OpSendImm:  {ib.SendFirst, ib.SendMiddle, ib.SendLastImm, ib.SendOnlyImm},
		provider.OpSendInv:  {ib.SendFirst, ib.SendMiddle, ib.SendLastInv, ib.SendOnlyInv},
		provider.OpWrite:    {ib.WriteFirst, ib.WriteMiddle, ib.WriteLast, ib.WriteOnly},
		provider.OpWriteImm: {ib.WriteFirst, ib.WriteMiddle, ib.WriteLastImm, ib.WriteOnlyImm},
	}
)

func (o *opcodes) at(first, last bool) ib.Opcode {
	switch {
	case first && last:
		return o.only
	case first:
		return o.first
	case last:
		return o.last
	}
	return o.middle
}

// emit writes the packet at a position of a request, and returns how many positions
// it takes, or zero if it cannot go now.
func (r *requester) emit(seq queue.Seq, at position, ackReq bool) (n int) {
	qp := r.qp
	w, s := r.queue.Request(seq), r.span(seq)
	offset := int(at-s.first) * qp.mtu
	p := ib.Packet{
		DestQPN: uint32(qp.attr.DestQPN), PSN: r.psn(at), AckReq: ackReq,
		Addr: w.Addr, Key: uint32(w.RKey), Length: uint32(w.Length), Imm: w.Imm,
	}
	if w.Op.Fetches() {
		n = r.emitFetch(&p, w, at, offset)
	} else {
		last := at+1 == s.end
		p.Opcode = dataOpcodes[w.Op].at(offset == 0, last).In(qp.service)
		p.Solicited = last && w.Flags&provider.SendSolicited != 0 && w.Op.TakesReceive()
		if r.emitData(&qp.path, &p, seq, offset, min(w.Length-offset, qp.mtu)) {
			n = 1
		}
	}
	if n > 0 {
		r.noteSent(span{at, at + position(n)}, p.AckReq)
	}
	return n
}

// emitData writes a packet with some of a request's data, and reports whether it could.
func (r *requester) emitData(to *path, p *ib.Packet, seq queue.Seq, offset, size int) bool {
	packet, room := r.out.begin(to, p, size)
	if packet == nil {
		return false
	}
	if size >= fusedSize {
		region, data := r.queue.Contiguous(seq, offset, size)
		if region != nil && r.out.fuse(packet, p.Opcode.HeaderSize(), region, data) {
			return true
		}
	}
	if !r.queue.Gather(seq, offset, room) {
		return false
	}
	r.out.commit(packet)
	return true
}

// emitFetch writes an atomic, or a read of the rest of the piece that holds a
// position. The pieces are fixed, since a responder may refuse a duplicate that
// is not within one read that it has seen.
func (r *requester) emitFetch(p *ib.Packet, w *provider.SendWR, at position, offset int) int {
	fresh := at >= r.highest
	if fresh && len(r.fetches) >= int(r.qp.attr.MaxReadsOut) {
		return 0
	}
	n := 1
	p.AckReq = true
	switch w.Op {
	case provider.OpCompareSwap:
		p.Opcode = ib.CompareSwap
		p.Swap, p.Compare = w.Swap, w.CompareAdd
	case provider.OpFetchAdd:
		p.Opcode, p.Swap = ib.FetchAdd, w.CompareAdd
	default:
		piece := min(readBytes, readPackets*r.qp.mtu)
		length := min(w.Length-offset, piece-offset%piece)
		p.Opcode, n = ib.ReadRequest, r.qp.packets(length)
		p.Addr, p.Length = w.Addr+uint64(offset), uint32(length)
	}
	if !r.out.put(&r.qp.path, p) {
		return 0
	}
	if fresh {
		r.fetches = append(r.fetches, span{at, at + position(n)})
	}
	return n
}

// emitProbe writes an empty write with a PSN that the peer has had. A responder acknowledges such
// a duplicate, and carries nothing out, so neither program sees it.
func (r *requester) emitProbe() bool {
	return r.out.put(&r.qp.path, &ib.Packet{Opcode: ib.WriteOnly, DestQPN: uint32(r.qp.attr.DestQPN), PSN: r.psn(r.acked - 1), AckReq: true})
}

// isProbe reports whether a duplicate request is a probe, and so no sign of loss.
func (a *arrival) isProbe() bool { return a.Opcode == ib.WriteOnly && a.Length == 0 && a.Key == 0 }

// sendDatagrams sends the requests of a UD pair that has no other transport.
func (r *requester) sendDatagrams() {
	if r.qp.host.SharedMemory != nil {
		return
	}
	for w := r.queue.Next(); w != nil && r.emitDatagram(w); w = r.queue.Next() {
		r.queue.Sent(w)
		r.queue.Complete(r.queue.Transmitted())
	}
}

// emitDatagram writes the UD request in transmission, and reports whether it is done with.
func (r *requester) emitDatagram(w *provider.SendWR) bool {
	if r.out.paused() {
		return false
	}
	h, grh := r.qp.host, w.AH.(queue.Destination).GRH()
	to := path{h.find(grh.Source), grh.Dest, grh.TrafficClass, grh.HopLimit}
	if to.endpoint == nil {
		r.qp.count(queue.DropSendFailed)
		return true
	}
	p := ib.Packet{
		Opcode: dataOpcodes[w.Op].only.In(ib.UD), Solicited: w.Flags&provider.SendSolicited != 0,
		DestQPN: uint32(w.QPN), PSN: r.psn(r.next), QKey: uint32(w.QKey), SrcQPN: uint32(r.qp.pair.Number()), Imm: w.Imm,
	}
	if to.dest.Addr().IsMulticast() {
		if mark := h.marked(p.SrcQPN); h.SharedMemory != nil {
			p.PSN = mark
		} else if p.PSN == mark {
			p.PSN = mark.Add(1)
		}
	}
	r.qp.now = h.Now()
	if !r.emitData(&to, &p, r.queue.Transmitted(), 0, w.Length) {
		return false
	}
	r.next++
	r.congestion.pace(r.out)
	return true
}
