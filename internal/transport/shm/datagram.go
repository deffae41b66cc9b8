package shm

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// Wire takes the datagrams of a UD QP that shared memory cannot deliver. The
// QP decides for each destination, so that requests stay in order.
type Wire interface {
	// Put writes the request in transmission. It reports false if the request has
	// failed, or must wait.
	Put(*provider.SendWR) bool
	// Flush sends what Put has written.
	Flush()
	// Halt is queue.Transport's.
	Halt()
}

// datagrams is the sending side of a UD QP.
type datagrams struct {
	lanes   map[destination]*outLane
	wire    Wire
	onWire  destination    // This local one has refused shared memory since the last tick.
	members []provider.QPN // The request in transmission has yet to reach these of its group.
	groups  map[provider.GID]sys.FD
}

// Share gives a UD QP its way to the wire, on the way to RTR.
func (q *QP) Share(wire Wire) { q.datagrams.wire = wire }

func (q *QP) transmitDatagrams() {
	d := q.datagrams
	wired := false
	for w := q.requester.Next(); w != nil; w = q.requester.Next() {
		address := w.AH.(queue.Destination)
		to := destination{address.GRH().Dest, w.QPN}
		done, wire := true, true
		if to.qpn == ib.MulticastQPN && to.gid.Addr().IsMulticast() {
			done = q.toGroup(w, to.gid)
		} else if address.Local() && to != d.onWire {
			done, wire = q.toQP(w, to)
		}
		if done && wire {
			done, wired = d.wire.Put(w), true
		}
		if !done {
			break
		}
		q.sent(w)
	}
	if q.out.isOpen() {
		q.out.flush(q.requester.Awaited())
	}
	if wired {
		d.wire.Flush()
	}
}

// toGroup sends to each member on this host, and reports whether it has reached all.
func (q *QP) toGroup(w *provider.SendWR, group provider.GID) bool {
	d := q.datagrams
	if fresh := q.requester.Offset() == 0; fresh {
		d.members = q.node.members(group)
		q.requester.Seek(1)
	}
	for ; len(d.members) > 0; d.members = d.members[1:] {
		if done, _ := q.toQP(w, destination{group, d.members[0]}); !done {
			return false
		}
	}
	return true
}

// toQP reports whether it is done with the request, and whether the wire must take it.
func (q *QP) toQP(w *provider.SendWR, to destination) (done, wire bool) {
	for {
		l := q.laneTo(to)
		switch {
		case l == nil && q.mustWait():
			q.keepTime()
			return false, false
		case l == nil && isNoLane(q.problem):
			q.datagrams.onWire = to
			q.keepTime()
			return true, true
		case l == nil:
			if to.gid.Addr().IsMulticast() {
				q.node.forgetMembers(to.gid)
			}
			q.pair.Count(queue.DropNoPeer)
			return true, false
		case l.putDatagram(w):
			return !q.requester.Refused(q.requester.Transmitted()), false
		case l.collect():
		case l.silent < stallTime:
			return false, false
		default:
			q.pair.Count(queue.DropPeerStalled)
			return true, false
		}
	}
}

// laneTo makes q.out an open lane to a destination, and returns it, if one can be had.
func (q *QP) laneTo(to destination) *outLane {
	if q.out == nil || q.out.to != to {
		if q.out.isOpen() {
			q.out.flush(false)
		}
		q.out = q.datagrams.lanes[to]
	}
	was := q.out
	l := q.route(to)
	if q.out != nil && q.out != was {
		q.datagrams.lanes[to] = q.out
	}
	return l
}

// putDatagram writes a datagram, or fails the request. It reports false if there is no room.
func (l *outLane) putDatagram(w *provider.SendWR) bool {
	size := ib.GRHSize + w.Length
	at, end, ok := l.payloadRoom(size)
	if !ok || l.full() {
		return false
	}
	buf := l.payload[at:][:size]
	if !l.qp.gather(0, buf[ib.GRHSize:]) {
		return true
	}
	w.AH.(queue.Destination).GRH().Put((*[ib.GRHSize]byte)(buf), w.Length, w.Op.HasImm())
	s := l.slot(l.tail)
	shared.At[reference](s.body[:]).at = uint64(at)
	s.op, s.flags = w.Op, slotFirst|slotLast|slotRing|slotFlags(w.Flags)&slotSolicited
	s.size, s.imm = uint32(size), w.Imm
	s.target = provider.SGE{Length: uint32(w.Length), Key: provider.Key(w.QKey)}
	l.payloadTail = end
	l.advance(s)
	return true
}

// keptLanes is how many idle lanes a UD QP keeps open.
const keptLanes = 16
