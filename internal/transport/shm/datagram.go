package shm

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// Wire takes the datagrams of a UD port that shared memory cannot deliver. The
// port decides for each destination, so that requests stay in order.
type Wire interface {
	// Put writes the request in transmission. It reports false if the request has
	// failed, or must wait.
	Put(*provider.SendWR) bool
	// Flush sends what Put has written.
	Flush()
	// Halt is queue.Link's.
	Halt()
}

// datagrams is the sending side of a UD port.
type datagrams struct {
	lanes   map[destination]*outLane
	wire    Wire
	onWire  destination    // the last local one that refused shared memory, until the next tick
	members []provider.QPN // of the group, that the request in transmission has yet to reach
	groups  map[provider.GID]sys.FD
}

// Share gives a UD port its way to the wire, on the way to RTR.
func (p *Port) Share(wire Wire) { p.datagrams.wire = wire }

func (p *Port) transmitDatagrams() {
	pair, d := p.pair, p.datagrams
	wired := false
	for w := pair.Next(); w != nil; w = pair.Next() {
		address := w.AH.(queue.Destination)
		to := destination{address.GRH().Dest, w.QPN}
		done, wire := true, true
		if to.qpn == ib.MulticastQPN && to.gid.Addr().IsMulticast() {
			done = p.toGroup(w, to.gid)
		} else if address.Local() && to != d.onWire {
			done, wire = p.toQP(w, to)
		}
		if done && wire {
			done, wired = d.wire.Put(w), true
		}
		if !done {
			break
		}
		p.sent(w)
	}
	if l := p.out; l != nil && l.isOpen() {
		l.flush(pair.Awaited())
	}
	if wired {
		d.wire.Flush()
	}
}

// toGroup sends to each member on this host, and reports whether it has reached all.
func (p *Port) toGroup(w *provider.SendWR, group provider.GID) bool {
	d := p.datagrams
	if p.pair.Offset == 0 {
		d.members, p.pair.Offset = p.node.members(group), 1
	}
	for ; len(d.members) > 0; d.members = d.members[1:] {
		if done, _ := p.toQP(w, destination{group, d.members[0]}); !done {
			return false
		}
	}
	return true
}

// toQP reports whether it is done with the request, and whether the wire must take it.
func (p *Port) toQP(w *provider.SendWR, to destination) (done, wire bool) {
	pair := p.pair
	for {
		l := p.laneTo(to)
		switch {
		case l == nil && p.mustWait():
			p.keepTime()
			return false, false
		case l == nil && isNoLane(p.problem):
			p.datagrams.onWire = to
			p.keepTime()
			return true, true
		case l == nil:
			if to.gid.Addr().IsMulticast() {
				p.node.forgetMembers(to.gid)
			}
			pair.Counts[queue.DropNoPeer]++
			return true, false
		case l.putDatagram(w):
			return !pair.Refused(pair.Transmitted()), false
		case l.collect():
		case l.silent < stallTime:
			return false, false
		default:
			pair.Counts[queue.DropPeerStalled]++
			return true, false
		}
	}
}

// laneTo makes p.out an open lane to a destination, and returns it, if one can be had.
func (p *Port) laneTo(to destination) *outLane {
	if p.out == nil || p.out.to != to {
		if p.out != nil && p.out.isOpen() {
			p.out.flush(false)
		}
		p.out = p.datagrams.lanes[to]
	}
	was := p.out
	l := p.route(to)
	if p.out != nil && p.out != was {
		p.datagrams.lanes[to] = p.out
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
	if !l.port.pair.Gather(0, buf[ib.GRHSize:]) {
		return true
	}
	w.AH.(queue.Destination).GRH().Put((*[ib.GRHSize]byte)(buf), w.Length, w.Op.HasImm())
	s := l.slot(l.tail)
	sys.At[reference](s.body[:]).at = uint64(at)
	s.op, s.flags = w.Op, slotFirst|slotLast|slotRing|slotFlags(w.Flags)&slotSolicited
	s.size, s.imm, s.target = uint32(size), w.Imm, provider.SGE{Length: uint32(w.Length), Key: provider.Key(w.QKey)}
	l.payloadTail = end
	l.advance(s)
	return true
}

// keptLanes is how many idle lanes a UD port keeps open.
const keptLanes = 16
