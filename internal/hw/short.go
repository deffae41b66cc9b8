package hw

import (
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

// This file has shortcuts for the commonest requests. Each does what translate would, or
// declines.

// PostInline implements provider.QP.
func (q *qp) PostInline(id uint64, op provider.Opcode, flags provider.SendFlags, addr uint64, key provider.Key, data []byte) bool {
	s := &q.send
	s.lock.Lock()
	position := s.tail.Load()
	w, c := s.at(position), &s.wrs[0]
	signalled := flags&provider.SendSignaled != 0
	if q.attr.State != provider.StateRTS || !q.typ.Connected() || q.failed.Load() || q.dev.gone.Load() || s.room() == 0 ||
		len(data) > len(w.Inline) || w.Call != nil || !signalled && position-s.signalled > s.depth/2 || q.dev.iwarp {
		s.lock.Unlock()
		return false
	}
	w.ID, w.Op, w.Flags, w.Length = id, op, flags, copy(w.Inline, data)
	s.inline[0] = provider.SGE{Addr: shared.Addr(w.Inline), Length: uint32(len(data))}
	c.ID, c.Op, c.Flags, c.Next = s.tag|uint64(position), uint32(op), uint32(flags|provider.SendInline), 0
	c.SGL, c.SGEs, *s.bad = ibv.Of(&s.inline[0]), 1, 0
	c.SetRemote(addr, uint32(key))
	shared.StoreRelease(&s.tail, position+1)
	result := s.post.Brief(q.ptr, ibv.Of(c), ibv.Of(s.bad))
	if result != 0 {
		q.refused(position, 1, ibv.Errno(result)) // the usual way meets the error again, and reports it
	} else if signalled {
		s.signalled = position
	}
	s.lock.Unlock()
	return result == 0
}

// translateRun is translate for the commonest requests, up to the first other one: plain
// sends and writes of one SGE. Without calls, its loop keeps to registers.
func (s *sendQueue) translateRun(position uint32, wrs []ibv.SendWR) (n int) {
	slots, signalled := s.slots, s.signalled
	for ; n < len(wrs); n, position = n+1, position+1 {
		w, c := &slots[int(position)&(len(slots)-1)], &wrs[n]
		op, flags, sgl := w.Op, w.Flags, w.SGL
		if op != provider.OpWrite && op != provider.OpSend || flags&provider.SendInline != 0 || len(sgl) != 1 ||
			uint(w.Length-1) >= uint(s.maxMessage) || w.Call != nil {
			break
		}
		if flags&provider.SendSignaled != 0 {
			signalled = position
		} else if position-signalled > s.depth/2 {
			break
		}
		c.ID, c.Op, c.Flags, c.Next = s.tag|uint64(position), uint32(op), uint32(flags), ibv.Of(c)+unsafe.Sizeof(*c)
		c.SGL, c.SGEs = ibv.Of(&sgl[0]), 1
		c.SetRemote(w.Addr, uint32(w.RKey))
	}
	s.signalled = signalled
	return n
}
