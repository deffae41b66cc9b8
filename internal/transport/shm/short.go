package shm

import (
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// This file has the shortcuts for short messages. They stop at anything else, and the general path
// goes on from there. TestShortcutsDecideNothing compares the two.

// transmitShort moves the RC requests that are short, and reports whether that was all of them.
func (l *outLane) transmitShort() bool {
	ready := l.qp.requester.Ready()
	switch {
	case ready.Len == 0:
		return false
	case ready.At(0).Op == provider.OpWrite:
		return l.writeShort(ready) == int(ready.Len)
	}
	return l.sendShort(ready) == int(ready.Len)
}

func (l *outLane) sendShort(ready provider.Slots[provider.SendWR]) (n int) {
	requester := l.qp.requester
	for most := min(int(ready.Len), len(l.slots)-1-int(l.inFlight())); n < most; n++ {
		w := ready.At(n)
		if !w.Op.IsSend() || w.Length > inlineSize {
			break
		}
		data := requester.ShortData(w)
		if data == nil {
			break
		}
		s := l.slot(l.tail)
		if len(data) == mem.WordSize {
			mem.CopyWord(s.body[:], data)
		} else {
			shared.Move(s.body[:len(data)], data)
		}
		if !requester.SourceStillRegistered(w) {
			break
		}
		s.describeSend(w.Op, w.Flags, len(data))
		s.imm = w.Imm
		requester.SentShort(1)
		l.advance(s)
		l.sendAt = l.tail
	}
	if n == int(ready.Len) {
		l.flush(requester.Awaited())
	}
	return n
}

// describeSend fills the header of a slot that is a whole send.
func (s *slot) describeSend(op provider.Opcode, flags provider.SendFlags, length int) {
	s.op, s.flags = op, slotFirst|slotLast|slotFlags(flags)&slotSolicited
	s.size, s.target.Length = uint32(length), uint32(length)
}

// writeShort is tryDirect, for a run of writes under one mark.
func (l *outLane) writeShort(ready provider.Slots[provider.SendWR]) (n int) {
	requester := l.qp.requester
	if l.inFlight() > 0 {
		return 0
	}
	if l.beginAccess(provider.AccessRemoteWrite) {
		for most := min(int(ready.Len), turnBytes/smallSize); n < most; n++ {
			w := ready.At(n)
			if w.Op != provider.OpWrite || w.Length > smallSize {
				break
			}
			data := requester.ShortData(w)
			if data == nil || !l.write(w.Addr, w.RKey, data) || !requester.SourceStillRegistered(w) {
				break
			}
		}
	}
	l.endAccess()
	requester.SentShort(n)
	requester.Complete(requester.Transmitted())
	return n
}

// TransmitInline implements queue.InlineTransport.
func (q *QP) TransmitInline(op provider.Opcode, flags provider.SendFlags, addr uint64, key provider.Key, data []byte) bool {
	l := q.out
	// The data is not kept, so the request must never have to take the wire.
	if !q.reliable || !l.isOpen() || !l.served {
		return false
	}
	if op == provider.OpSend {
		return l.sendInline(flags, data)
	}
	if l.inFlight() > 0 {
		return false
	}
	written := l.beginAccess(provider.AccessRemoteWrite) && l.write(addr, key, data)
	l.endAccess()
	return written
}

func (l *outLane) sendInline(flags provider.SendFlags, data []byte) bool {
	if len(data) > inlineSize || l.full() {
		return false
	}
	seq, signaled := l.tail, flags&provider.SendSignaled != 0
	s := l.slot(seq)
	if len(data) == mem.WordSize {
		mem.CopyWord(s.body[:], data)
	} else {
		shared.Move(s.body[:len(data)], data)
	}
	s.describeSend(provider.OpSend, flags, len(data))
	if signaled {
		s.flags |= slotNotify
	}
	shared.StoreRelease(&s.seq, seq+1)

	*l.record(seq) = record{completes: l.qp.requester.Transmitted() + 1, payloadEnd: l.payloadTail}
	l.tail++
	l.published, l.sendAt = l.tail, l.tail
	l.announce()
	if signaled {
		l.notifyAt = l.tail
		l.watch(true)
	}
	return true
}

// consumeShort takes whole sends that lie in their slots, from next on and before
// limit. It returns where it stopped, and the union of their flags.
func (l *inLane) consumeShort(next, limit uint32) (uint32, slotFlags) {
	var all slotFlags
	for responder := l.qp.responder; next != limit; next++ {
		s := l.slot(next)
		if s.seq.Load() != next+1 {
			break
		}
		op, flags := s.op, s.flags
		size := s.size
		whole := flags&^(slotSolicited|slotNotify) == slotFirst|slotLast && size <= inlineSize
		if !whole || op != provider.OpSend && op != provider.OpSendImm {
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
		if !responder.RespondShort(s.body[:size], imm, wc) {
			break
		}
		all |= flags
		l.flowing = true
	}
	return next, all
}

func (l *inLane) rest() {
	if l.rested.Load() == 0 {
		shared.StorePlain(&l.rested, 1)
	}
}

// isWarm reports whether a connected lane needs none of the upkeep of turn and serve.
func (l *inLane) isWarm() bool {
	q := l.qp
	awaitsAck := q.out != nil && q.out.watching.Load() != 0
	return l.active && l.hot != 0 && q.datagrams == nil && !awaitsAck
}

// pollShort is poll, for PollFor. It reports whether it left the pair locked, for Bypass.
func (l *inLane) pollShort(cq *queue.CQ, most int) bool {
	q := l.qp
	q.pair.Lock()
	first, limit := l.next.Load(), uint32(queue.Batch)
	if most > 0 {
		limit = uint32(min(most, queue.Batch))
	}
	// A message that follows a rest is most likely alone, and a look at the next
	// slot can be a cache miss.
	if l.rested.Load() != 0 {
		limit = 1
		shared.StorePlain(&l.rested, 0)
	}
	next, flags := first, slotFlags(0)
	if l.isWarm() && !q.responder.MayOverrun() {
		next, flags = l.consumeShort(first, first+limit)
	}
	if next == first {
		l.turn()
	} else {
		l.acknowledge(next, flags)
	}
	if q.responder.CanBypass(cq, most) {
		return true
	}
	q.pair.Unlock()
	return false
}
