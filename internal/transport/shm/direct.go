package shm

import (
	"encoding/binary"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// In direct access a requester carries out a one-sided request with its own loads and stores:
//
//	beginAccess   marks the lane, and then checks the responder's life and its QP's rights
//	find          checks the key
//	touch         copies
//	endAccess     clears the mark
//
// A responder withdraws a right and then reads the mark, so one of the two sees the other. Direct
// access is only a shortcut: whatever fails a check goes through the ring, and the responder decides.

// beginAccess reports whether the access may go on. Either way endAccess must follow.
func (l *outLane) beginAccess(need provider.Access) bool {
	l.header.busy.Store(l.gen)
	return l.grants(need)
}

func (l *outLane) grants(need provider.Access) bool {
	return provider.Access(l.header.access.Load())&need != 0 && l.peerBell != nil && !l.peerBell.life.Ended()
}

// find returns a range of the responder's memory if its key allows the access, or nil.
func (l *outLane) find(need provider.Access, s provider.SGE) []byte {
	if s.Length == 0 {
		return nil
	}
	l.served = true
	return l.target.Find(mem.PD(l.header.pd.Load()), s, need)
}

// touch runs a copy to or from what find gave, and reports whether it ended without a fault.
func (l *outLane) touch(copy func()) bool {
	if l.target.CanFault() {
		return shared.Guard(copy)
	}
	copy()
	return true
}

func (l *outLane) endAccess() { shared.StoreRelease(&l.header.busy, 0) }

// write is find and touch, for a whole write.
func (l *outLane) write(addr uint64, key provider.Key, data []byte) bool {
	if target := l.target.FindWritable(addr, len(data), key); target != nil {
		mem.Copy(target, data)
		return true
	}
	target := l.find(provider.AccessRemoteWrite, provider.SGE{Addr: addr, Length: uint32(len(data)), Key: key})
	return target != nil && l.touch(func() { mem.Copy(target, data) })
}

// meetPeer gives the lane its view of the responder's memory, and reports whether that has come.
func (l *outLane) meetPeer() bool { return l.peerBell != nil || l.lookForPeer() }

func (l *outLane) lookForPeer() bool {
	if welcomed := l.served || l.header.access.Load() != 0; welcomed {
		l.conn.previewed.Do(l.conn.previewWelcome)
	}
	p := l.conn.peer.Load()
	if p != nil {
		l.target.View, l.peerBell = p.view, p.bell
	}
	return p != nil
}

// Place is provider.QP's, under the pair's lock.
func (q *QP) Place(addr uint64, key provider.Key, data []byte) bool {
	l := q.out
	if !q.reliable || !l.isOpen() || len(data) > turnBytes {
		return false
	}
	l.meetPeer()
	placed := l.beginAccess(provider.AccessRemoteWrite) && l.write(addr, key, data)
	if placed { // It is no request: the write that tells of it is.
		l.countWrites(0, len(data))
		q.pair.CountMany(queue.CountBytesSent, len(data))
	}
	l.endAccess()
	return placed
}

// tryDirect carries out a piece of a one-sided request. If it cannot, the request starts again in the ring.
func (l *outLane) tryDirect(w *provider.SendWR) (result outcome, handled bool) {
	requester := l.qp.requester
	if requester.Offset() > 0 && !l.directly {
		return 0, false
	}
	l.meetPeer()
	l.directly = false
	if l.inFlight() > 0 {
		if l.collect() {
			return moved, true // Another request may be the next now.
		}
		return blocked, l.worthWaiting(w)
	}
	if l.beginAccess(w.Op.Needs()) {
		valid := false
		if target := l.find(w.Op.Needs(), targetOf(w)); target != nil {
			l.directly = l.touch(func() { valid = l.movePiece(w, target) }) && valid
		} else {
			l.directly = l.kernelCanServe(w) && l.moveByKernel(w)
		}
	}
	l.endAccess()
	if !l.directly {
		requester.Seek(0)
	}
	return moved, l.directly
}

func targetOf(w *provider.SendWR) provider.SGE {
	return provider.SGE{Addr: w.Addr, Length: uint32(w.Length), Key: w.RKey}
}

// worthWaiting reports whether a request should wait for the ring to drain, and
// then go directly. Otherwise a stream that began in the ring would stay there.
// But a small write does better to follow a send through the ring.
func (l *outLane) worthWaiting(w *provider.SendWR) bool {
	if behindSend := l.sendAt-l.acked.Load()-1 < l.inFlight(); behindSend && w.Length <= smallSize {
		return false
	}
	if notYetAdmitted := l.header.access.Load() == 0; notYetAdmitted {
		return true
	}
	if !l.meetPeer() || !l.grants(w.Op.Needs()) {
		return false
	}
	stillPolls := l.pulse.polling && l.peerBell.state.Load() == polled
	return l.find(w.Op.Needs(), targetOf(w)) != nil || !stillPolls && l.kernelCanServe(w)
}

// movePiece moves one bounded piece. It reports false if the target's region has closed meanwhile.
func (l *outLane) movePiece(w *provider.SendWR, target []byte) bool {
	requester := l.qp.requester
	offset := requester.Offset()
	piece := target[offset:min(len(target), offset+turnBytes)]
	var ok bool
	switch {
	case w.Op.IsAtomic():
		var old [mem.WordSize]byte
		binary.NativeEndian.PutUint64(old[:], mem.Atomic(piece, w.Op, w.CompareAdd, w.Swap))
		ok = requester.Scatter(0, old[:])
	case w.Op.Fetches():
		ok = requester.Scatter(offset, piece)
	default:
		ok = l.qp.gather(offset, piece)
	}
	return !ok || l.movedDirectly(w, len(piece)) // Otherwise the request has failed by its own SGEs.
}

// movedDirectly counts a piece, unless the target's region has closed meanwhile.
func (l *outLane) movedDirectly(w *provider.SendWR, size int) bool {
	requester := l.qp.requester
	// A closed region reads as zeros, which must not pass for its contents.
	if w.Op.Fetches() && !l.target.View.StillRegistered(w.RKey) {
		return false
	}
	l.qp.budget -= size
	requester.Seek(requester.Offset() + size)
	if requester.Offset() == w.Length {
		l.countRequest(w)
		requester.Sent(w)
		requester.Complete(requester.Transmitted())
	}
	return true
}

// countRequest tells the responder of a request that has gone by direct access.
func (l *outLane) countRequest(w *provider.SendWR) {
	if !w.Op.Fetches() {
		l.countWrites(1, w.Length)
		return
	}
	shared.AddPlain(&l.header.direct[directReads], 1)
	shared.AddPlain(&l.header.direct[directBytesRead], uint64(w.Length))
}

// countWrites costs little, since the mark has brought the line into this core's cache.
func (l *outLane) countWrites(writes, bytes int) {
	shared.AddPlain(&l.header.direct[directWrites], uint64(writes))
	shared.AddPlain(&l.header.direct[directBytesWritten], uint64(bytes))
}
