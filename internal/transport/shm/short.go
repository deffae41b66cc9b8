package shm

import (
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

// This file has the loops for runs of short messages. They stop at anything else,
// and the general path goes on from there.

// transmitShort moves the RC requests that are short, and reports whether that was all of them.
func (l *outLane) transmitShort() bool {
	pair := l.port.pair
	ready := pair.Ready()
	if ready.Len == 0 {
		return false
	}
	var n int
	if ready.At(0).Op == provider.OpWrite {
		n = l.writeShort(ready)
	} else {
		n = l.sendShort(ready)
	}
	return n == int(ready.Len)
}

func (l *outLane) sendShort(ready provider.Slots[provider.SendWR]) (n int) {
	pair := l.port.pair
	for most := min(int(ready.Len), len(l.slots)-1-int(l.inFlight())); n < most; n++ {
		w := ready.At(n)
		if !w.Op.IsSend() || w.Length > inlineSize {
			break
		}
		data := pair.Short(w)
		if data == nil {
			break
		}
		s := l.slot(l.tail)
		if len(data) == mem.WordSize {
			mem.CopyWord(s.body[:], data)
		} else {
			sys.Move(s.body[:len(data)], data)
		}
		if !pair.Stood(w) {
			break
		}
		// The flag has the same bit in a request and in a slot.
		s.op, s.flags = w.Op, slotFirst|slotLast|slotFlags(w.Flags)&slotSolicited
		s.size, s.imm, s.target.Length = uint32(len(data)), w.Imm, uint32(len(data))
		pair.SentShort(1)
		l.advance(s)
		l.sendAt = l.tail
	}
	if n == int(ready.Len) {
		l.flush(pair.Awaited())
	}
	return n
}

// writeShort is tryDirect, for a run of writes under one mark.
func (l *outLane) writeShort(ready provider.Slots[provider.SendWR]) (n int) {
	pair, h := l.port.pair, l.header
	if l.inFlight() > 0 || l.target.View == nil {
		return 0
	}
	h.busy.Store(l.gen)
	if l.grants(provider.AccessRemoteWrite) {
		for most := min(int(ready.Len), turnBytes/smallSize); n < most; n++ {
			w := ready.At(n)
			if w.Op != provider.OpWrite || w.Length > smallSize {
				break
			}
			target := l.target.Find(mem.PD(h.pd.Load()), provider.SGE{Addr: w.Addr, Length: uint32(w.Length), Key: w.RKey}, provider.AccessRemoteWrite)
			data := pair.Short(w)
			if target == nil || data == nil || l.target.Fragile() {
				break
			}
			if len(data) == mem.WordSize {
				mem.CopyWord(target, data)
			} else {
				mem.Copy(target, data)
			}
			if !pair.Stood(w) {
				break
			}
		}
	}
	sys.StoreRelease(&h.busy, 0)
	pair.SentShort(n)
	pair.Complete(pair.Transmitted())
	return n
}

// consumeShort takes whole sends that lie in their slots, from next on and before
// limit. It returns where it stopped, and the union of their flags.
func (l *inLane) consumeShort(next, limit uint32) (uint32, slotFlags) {
	var all slotFlags
	for pair := l.port.pair; next != limit; next++ {
		s := l.slot(next)
		if s.seq.Load() != next+1 {
			break
		}
		op, flags, size := s.op, s.flags, s.size
		if flags&^(slotSolicited|slotNotify) != slotFirst|slotLast || size > inlineSize || op != provider.OpSend && op != provider.OpSendImm {
			break
		}
		var imm uint32
		var wc provider.WCFlags
		if op == provider.OpSendImm {
			imm, wc = s.imm, provider.WCHasImm
		}
		if flags&slotSolicited != 0 {
			wc |= provider.WCSolicited
		}
		if !pair.RespondShort(s.body[:size], imm, wc) {
			break
		}
		all |= flags
		l.flowing = true
	}
	return next, all
}

func (l *inLane) rest() {
	if l.rested.Load() == 0 {
		sys.StorePlain(&l.rested, 1)
	}
}

// warm reports whether a connected lane needs none of the upkeep of serve.
func (l *inLane) warm() bool { return l.active && l.hot != 0 && l.port.datagrams == nil }

// pollShort is poll, for PollFor. It reports whether it left the pair locked.
func (l *inLane) pollShort(cq *queue.CQ, most int) bool {
	p := l.port
	p.pair.Lock()
	first, limit := l.next.Load(), uint32(queue.Batch)
	if most > 0 {
		limit = uint32(min(most, queue.Batch))
	}
	// A message that follows a rest is most likely alone, and a look at the next
	// slot can be a cache miss.
	if l.rested.Load() != 0 {
		limit = 1
		sys.StorePlain(&l.rested, 0)
	}
	next, flags := first, slotFlags(0)
	awaitsAck := p.out != nil && p.out.watching.Load() != 0
	if l.warm() && !awaitsAck && !p.pair.MayOverrun() {
		next, flags = l.consumeShort(first, first+limit)
	}
	if next == first {
		l.turn()
	} else {
		l.acknowledge(next, flags)
	}
	if p.pair.Lends(cq, most) {
		return true
	}
	p.pair.Unlock()
	return false
}

// TransmitInline implements queue.InlineLink.
func (p *Port) TransmitInline(op provider.Opcode, flags provider.SendFlags, addr uint64, key provider.Key, data []byte) bool {
	l := p.out
	// The data is not kept, so there must be no way back.
	if !p.reliable || l == nil || !l.served || l.ended {
		return false
	}
	if op == provider.OpSend {
		return l.sendInline(flags, data)
	}
	h := l.header
	if l.inFlight() > 0 {
		return false
	}
	h.busy.Store(l.gen)
	target := l.target.Again(addr, len(data), key)
	ok := target != nil && l.grants(provider.AccessRemoteWrite)
	if ok && len(data) == mem.WordSize {
		mem.CopyWord(target, data)
	} else if ok {
		mem.Copy(target[:len(data)], data)
	}
	sys.StoreRelease(&h.busy, 0)
	return ok
}

func (l *outLane) sendInline(flags provider.SendFlags, data []byte) bool {
	if len(data) > inlineSize || l.full() {
		return false
	}
	seq, signaled := l.tail, flags&provider.SendSignaled != 0
	s, f := l.slot(seq), slotFirst|slotLast|slotFlags(flags)&slotSolicited
	if signaled {
		f |= slotNotify
	}
	if len(data) == mem.WordSize {
		mem.CopyWord(s.body[:], data)
	} else {
		sys.Move(s.body[:len(data)], data)
	}
	s.op, s.flags, s.size, s.target.Length = provider.OpSend, f, uint32(len(data)), uint32(len(data))
	sys.StoreRelease(&s.seq, seq+1)

	*l.record(seq) = record{completes: l.port.pair.Transmitted() + 1, payloadEnd: l.payloadTail}
	l.tail, l.published, l.sendAt = seq+1, seq+1, seq+1
	l.announce()
	if signaled {
		l.notifyAt = l.tail
		l.watch(true)
	}
	return true
}
