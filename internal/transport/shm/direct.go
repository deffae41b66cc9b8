package shm

import (
	"encoding/binary"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// tryDirect carries out a piece of a one-sided request with the requester's own
// loads and stores. It is only a shortcut: whatever fails a check goes through
// the ring, from its start, and the responder decides.
func (l *outLane) tryDirect(w *provider.SendWR) (result outcome, handled bool) {
	pair := l.port.pair
	if pair.Offset == 0 {
		l.directly = false
	} else if !l.directly {
		return 0, false
	}
	if l.inFlight() > 0 {
		if l.collect() {
			return moved, true // look again, at whatever request is next now
		}
		return blocked, l.worthWaiting(w)
	}
	// The responder withdraws access and then reads busy, so one of the two sees the other.
	l.header.busy.Store(l.gen)
	target := l.targetOf(w)
	if l.directly = target != nil; l.directly {
		if l.target.Fragile() {
			l.directly = sys.Guard(func() { l.access(w, target) }) && l.directly
		} else {
			l.access(w, target)
		}
	}
	sys.StoreRelease(&l.header.busy, 0)
	if !l.directly {
		pair.Offset = 0
	}
	return moved, l.directly
}

// worthWaiting reports whether a request should wait for the ring to drain, and
// then go directly. Otherwise a stream that began in the ring would stay there.
// But a small write does better to follow a send through the ring.
func (l *outLane) worthWaiting(w *provider.SendWR) bool {
	if behindSend := l.sendAt-l.acked.Load()-1 < l.inFlight(); behindSend && w.Length <= smallSize {
		return false
	}
	return l.header.access.Load() == 0 || l.targetOf(w) != nil
}

func (l *outLane) targetOf(w *provider.SendWR) []byte {
	return l.find(w.Op.Needs(), provider.SGE{Addr: w.Addr, Length: uint32(w.Length), Key: w.RKey})
}

// find runs the responder's checks, and returns the range if they pass.
func (l *outLane) find(need provider.Access, s provider.SGE) []byte {
	if l.target.View == nil {
		p := l.conn.peer.Load()
		if p == nil {
			return nil
		}
		l.target.View, l.life = p.view, &p.bell.life
	}
	if !l.grants(need) || s.Length == 0 {
		return nil
	}
	l.served = true
	return l.target.Find(mem.PD(l.header.pd.Load()), s, need)
}

// grants reports whether the responder is alive, and its QP has a right. The target must have its view.
func (l *outLane) grants(need provider.Access) bool {
	return provider.Access(l.header.access.Load())&need != 0 && !l.life.Ended()
}

// access moves one bounded piece. It clears directly if the region closed meanwhile.
func (l *outLane) access(w *provider.SendWR, target []byte) {
	pair := l.port.pair
	piece := target[pair.Offset:]
	piece = piece[:min(len(piece), turnBytes)]
	var ok bool
	switch w.Op {
	case provider.OpWrite:
		ok = pair.Gather(pair.Offset, piece)
	case provider.OpRead:
		ok = pair.Scatter(pair.Offset, piece)
	default:
		var old [mem.WordSize]byte
		binary.NativeEndian.PutUint64(old[:], mem.Atomic(piece, w.Op, w.CompareAdd, w.Swap))
		ok = pair.Scatter(0, old[:])
	}
	if !ok {
		return
	}
	// A closed region reads as zeros, which must not pass for its contents.
	if w.Op.Fetches() && !l.target.View.Stands(w.RKey) {
		l.directly = false
		return
	}
	l.port.budget -= len(piece)
	if pair.Offset += len(piece); pair.Offset == len(target) {
		pair.Sent(w)
		pair.Complete(pair.Transmitted())
	}
}

// Place is provider.Placer's, under the pair's lock.
func (p *Port) Place(addr uint64, key provider.Key, data []byte) bool {
	l := p.out
	if !p.reliable || l == nil || !l.isOpen() || len(data) > turnBytes {
		return false
	}
	l.header.busy.Store(l.gen)
	target := l.find(provider.AccessRemoteWrite, provider.SGE{Addr: addr, Length: uint32(len(data)), Key: key})
	placed := target != nil
	if placed && l.target.Fragile() {
		placed = sys.Guard(func() { mem.Copy(target, data) })
	} else if placed {
		mem.Copy(target, data)
	}
	sys.StoreRelease(&l.header.busy, 0)
	return placed
}
