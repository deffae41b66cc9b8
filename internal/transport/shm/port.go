package shm

import (
	"math/bits"
	"sync/atomic"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

// Port is a QP's place on a node, and its queue.Link. Its fields are under the
// lock of its pair.
type Port struct {
	node      *Node
	pair      *queue.Pair
	block     *block
	reliable  bool
	connected bool         // the port is its RC or UC pair's link
	slots     int          // in each lane that it opens
	gid       provider.GID // its own, if connected

	out       *outLane   // to the peer; on UD, to the last destination
	datagrams *datagrams // UD only
	in        []*inLane
	lingering []*inLane // ended while their requester was in our memory
	budget    int       // bytes that this Transmit may still copy

	// Detour must be set before Connect.
	Detour     Detour
	noticeFrom provider.QPN // has said, before Connect, that it takes the wire
	detour
	watch
}

// NewPort takes the wanted QP number, or with zero any, and gives it to makePair.
func (n *Node) NewPort(want provider.QPN, makePair func(provider.QPN) *queue.Pair) (*Port, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	qpn, b, err := n.takeNumber(want)
	if err != nil {
		return nil, err
	}
	pair := makePair(qpn)
	p := &Port{
		node: n, pair: pair, block: b, reliable: pair.Type == provider.RC,
		slots: min(max(2<<bits.Len(uint(pair.SendDepth()-1)), minSlots), maxSlots),
	}
	if pair.Type == provider.UD {
		p.datagrams = &datagrams{lanes: map[destination]*outLane{}, groups: map[provider.GID]sys.FD{}}
	}
	n.ports[qpn] = p
	b.used++
	return p, nil
}

// Close gives back the port's number. Its pair must be closed.
func (p *Port) Close() {
	n := p.node
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.ports, p.pair.Number)
	p.block.used--
}

// Connect gives a connected QP's port its own address, on the way to RTR. It reports false if the peer
// uses only the wire. It dials the peer, to learn of its death; a peer that is not there yet is dialed
// again when there is something to send.
func (p *Port) Connect(gid provider.GID, attr *provider.QPAttr) (bool, error) {
	p.gid = gid
	if p.noticeFrom != 0 && p.noticeFrom == attr.DestQPN {
		p.problem = errPeerOnWire
	} else {
		p.out, p.problem = p.node.reserve(p, destination{attr.Route.Dest, attr.DestQPN})
	}
	p.noticeFrom = 0
	if p.problem == errOnWire {
		return false, nil
	}
	if isNoLane(p.problem) {
		if err := p.takeWire(attr, p.problem); err != nil {
			return false, err
		}
	}
	p.connected = true
	return true, nil
}

func (p *Port) peer() destination {
	return destination{p.pair.Attr.Route.Dest, p.pair.Attr.DestQPN}
}

// Reroute gives a drained pair other addresses of this host. The peer's lane stays, since
// its number still names the same QP.
func (p *Port) Reroute(gid, peer provider.GID) {
	to := destination{peer, p.pair.Attr.DestQPN}
	if p.doomed || p.onWire || gid == p.gid && to == p.peer() {
		return
	}
	if p.out != nil {
		p.detach(p.out)
	}
	p.gid = gid
	p.out, p.problem = p.node.reserve(p, to)
}

// Update tells the peer of a change in the pair's rights or RNR retries.
func (p *Port) Update() {
	if l := p.out; l != nil && l.sent != nil {
		atomic.StoreUint32(&l.header.rnrRetries, uint32(p.pair.Attr.RNRRetries))
	}
	for _, l := range p.in {
		l.grant()
	}
}

// Transmit implements queue.Link.
func (p *Port) Transmit() {
	if l := p.out; l != nil && p.reliable && l.isOpen() && l.transmitShort() {
		return
	}
	if p.datagrams != nil {
		p.transmitDatagrams()
		return
	}
	if !p.onWire {
		p.transmitInLane()
	}
	if p.onWire { // perhaps since just now
		p.transmitOnWire()
	}
}

func (p *Port) transmitInLane() {
	pair := p.pair
	p.budget = turnBytes
	for !p.onWire {
		w := pair.Next()
		if w == nil {
			break
		}
		l := p.route(p.peer())
		switch {
		case l != nil:
		case p.onWire:
			return
		case isNoLane(p.problem) && !p.doomed:
			p.fallBack(p.problem)
			continue
		case p.reliable || p.mustWait():
			p.keepTime()
			return
		default:
			p.drop(w, queue.DropNoPeer)
			continue
		}
		if p.budget <= 0 {
			l.flush(true)
			l.conn.remind(l.index)
			return
		}
		if l.transmit(w) == blocked && !l.collect() {
			if p.reliable || l.silent < stallTime {
				break
			}
			p.drop(w, queue.DropPeerStalled)
		}
	}
	if l := p.out; l != nil && l.isOpen() {
		l.flush(pair.Awaited())
	}
}

// route makes p.out, which is nil or a lane to the destination, an open one, and
// returns it, if there is one to be had.
func (p *Port) route(to destination) *outLane {
	if l := p.out; l != nil && !p.reliable && l.sent != nil && l.header.ended.Load() == l.gen {
		l.collect()
	}
	if l := p.out; l != nil && !p.reliable && l.ended {
		p.detach(l)
	}
	if p.doomed || p.onWire {
		return nil
	}
	if p.out == nil {
		if p.out, p.problem = p.node.reserve(p, to); p.out == nil {
			return nil
		}
	}
	if p.out.ended {
		return nil
	}
	if p.out.sent == nil && !p.mustWait() {
		p.problem = p.out.open()
		if p.problem != nil {
			p.detach(p.out)
		}
	}
	if p.out == nil || p.out.sent == nil {
		return nil
	}
	return p.out
}

// mustWait reports whether an unreliable port will soon have a lane. A message that it completed
// before then could be lost.
func (p *Port) mustWait() bool {
	return !p.reliable && p.out != nil && !p.out.conn.greeted.Load()
}

// sent ends the transmission of a request. An unreliable one is complete by then.
func (p *Port) sent(w *provider.SendWR) {
	if p.pair.Sent(w); !p.reliable {
		p.pair.Complete(p.pair.Transmitted())
	}
}

func (p *Port) drop(w *provider.SendWR, why queue.Counter) {
	p.pair.Counts[why]++
	p.sent(w)
}

func (p *Port) detach(l *outLane) {
	l.close()
	if p.datagrams != nil {
		delete(p.datagrams.lanes, l.to)
	}
	if p.out == l {
		p.out = nil
	}
}

// Collect implements queue.Link.
func (p *Port) Collect() {
	if p.out != nil {
		p.out.collect()
	}
	p.Transmit()
}

// Resume implements queue.Link.
func (p *Port) Resume() {
	for _, l := range p.in {
		if l.stalled {
			l.conn.remind(l.index)
		}
	}
}

// Halt implements queue.Link.
func (p *Port) Halt() {
	for len(p.in) > 0 {
		p.in[0].end(uint32(halted))
	}
	if d := p.datagrams; d != nil {
		for _, l := range d.lanes {
			p.detach(l)
		}
		d.wire.Halt()
	}
	if p.wire != nil {
		p.wire.Halt()
	}
	p.connected, p.detour = false, detour{}
	if p.out != nil {
		p.detach(p.out)
	}
	p.watch = watch{timed: p.timed}
}
