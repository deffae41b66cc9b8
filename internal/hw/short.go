package hw

import (
	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

// This file has shortcuts for the commonest requests and completions. Each does what the general
// path would, or declines. With NoShortcuts none is taken, and TestShortcutsDecideNothing compares the two.

// PostInline implements provider.QP. It leaves out iWARP, where a refusal may mean that the request is queued.
func (q *qp) PostInline(id uint64, op provider.Opcode, flags provider.SendFlags, addr uint64, key provider.Key, data []byte) bool {
	s := &q.send
	if !s.shortcuts || q.dev.iwarp {
		return false
	}
	s.lock.Lock()
	position := s.tail.Load()
	w, c := s.at(position), &s.wrs[0]
	signalled := flags&provider.SendSignaled != 0
	healthy := q.attr.State == provider.StateRTS && !q.failed.Load() && !q.dev.gone.Load()
	slotServes := s.room() > 0 && len(data) <= len(w.Inline) && w.Call == nil
	needsHiddenSignal := !signalled && s.signalIsDue(position)
	if !healthy || !slotServes || needsHiddenSignal {
		s.lock.Unlock()
		return false
	}
	w.ID, w.Op = id, op
	w.Flags, w.Length = flags, copy(w.Inline, data)
	s.inline[0] = provider.SGE{Addr: shared.Addr(w.Inline), Length: uint32(len(data))}
	s.describe(c, position, op, flags|provider.SendInline)
	c.SGL, c.SGEs = ibv.Of(&s.inline[0]), 1
	c.SetRemote(addr, uint32(key))
	c.Next, *s.bad = 0, 0
	s.posted.sent += uint64(len(data))
	shared.StoreRelease(&s.tail, position+1)
	result := s.post.Brief(q.ptr, ibv.Of(c), ibv.Of(s.bad))
	if result != 0 {
		q.refused(position, 1, ibv.Errno(result)) // The general path meets the error again, and reports it.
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
		op, flags := w.Op, w.Flags
		if !isPlain(op) || w.Call != nil {
			break
		}
		if flags&provider.SendInline != 0 || len(w.SGL) != 1 || uint(w.Length-1) >= uint(s.maxMessage) {
			break // The data is not one SGE of 1 to maxMessage bytes.
		}
		if flags&provider.SendSignaled != 0 {
			signalled = position
		} else if position-signalled > s.depth/2 {
			break // A hidden signal is due.
		}
		c.SGL, c.SGEs = ibv.Of(&w.SGL[0]), 1
		s.describe(c, position, op, flags)
		c.SetRemote(w.Addr, uint32(w.RKey))
		s.posted.sent += uint64(w.Length)
	}
	s.signalled = signalled
	return n
}

// mayTakeRun reports whether so many completions need no timestamp, and cannot overrun the CQ.
func (c *cq) mayTakeRun(n int) bool { return c.shortcuts && c.err == nil && n <= c.size-c.held() }

// takeRun is take for the commonest completions, up to the first other one: successful
// receives, and plain sends of the QP that was last found.
func (c *cq) takeRun(raws []ibv.WC) (n int) {
	ring, tail := c.ring, c.tail
	q := c.last
	var next, end uint32 // These bound the positions that may complete here.
	if q != nil && q.sendCQ == c && !q.send.overtakesReads {
		next, end = q.send.head.Load(), q.send.tail.Load()
	}
	start := next
	for ; n < len(raws) && raws[n].Status == 0; n, tail = n+1, tail+1 {
		raw, wc := &raws[n], &ring[int(tail)&(len(ring)-1)]
		if isReceive(raw) {
			c.takeReceive(wc, raw, 0)
			continue
		}
		if uint32(raw.ID)-next >= end-next || tagOf(raw.ID) != q.send.tag || raw.QPN != uint32(q.number) {
			break
		}
		w := q.send.at(uint32(raw.ID))
		if w.Flags&(hidden|disowned|noted) != 0 || wc.Cause != nil {
			break
		}
		// The fields are stored singly, since a store of the whole would have a barrier for Cause.
		wc.ID, wc.Op = w.ID, w.Op
		wc.Length, wc.QPN = uint32(w.Length), q.number
		wc.Status, wc.Flags = provider.StatusSuccess, 0
		wc.Timestamp, wc.Imm = 0, 0
		wc.SrcQPN, wc.SrcLID = 0, 0
		next = uint32(raw.ID) + 1
	}
	c.tail = tail
	if next != start {
		shared.StoreRelease(&q.send.head, next)
	}
	return n
}
