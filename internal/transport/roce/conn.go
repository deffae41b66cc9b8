package roce

import (
	"fmt"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// Conn is a pair's queue.Transport on the wire, from RTR until ERROR or RESET. Its
// fields are under the lock of its pair.
type Conn struct {
	host    *Host
	pair    *queue.Pair
	service ib.Service
	path    path // to the peer, if connected
	mtu     int
	halted  bool
	passive bool // the pair's own requests take another transport
	heard   bool // a packet has come

	now       Instant // a recent time
	timer     timer
	scheduled Instant // when the timer will fire at the latest

	output
	requester
	congestion
	responder
	prober
}

// path is the way to a peer.
type path struct {
	endpoint     *endpoint
	dest         provider.GID
	trafficClass uint8
	hopLimit     uint8
}

// Connect puts an RC or UC pair on the wire, with the attributes of its RTR.
func (h *Host) Connect(pair *queue.Pair, local provider.GID, attr *provider.QPAttr) (*Conn, error) {
	e, err := h.listen(local, pair.Number())
	if err != nil {
		return nil, err
	}
	service := ib.RC
	if pair.Type() == provider.UC {
		service = ib.UC
	}
	c := h.newConn(pair, service, attr.MTU)
	c.path = connectedPath(e, &attr.Route)
	c.expected = ib.PSN(attr.RecvPSN)
	c.locate(attr.Route.Dest, attr.DestQPN)
	return c, nil
}

// SendRequests says whether the Conn carries the pair's own requests, or only answers the peer's.
// It cannot stop once it has sent one.
func (c *Conn) SendRequests(on bool) {
	c.passive = !on
	c.seq = c.pair.Requester().Transmitted()
}

func connectedPath(e *endpoint, route *provider.Route) path {
	return path{e, route.Dest, ecnCapable(route.TrafficClass), route.HopLimit}
}

// Reroute gives a drained pair other addresses. Its sequence numbers go on.
func (c *Conn) Reroute(local provider.GID, route *provider.Route) error {
	e, err := c.host.listen(local, c.pair.Number())
	if err != nil {
		return err
	}
	c.path = connectedPath(e, route)
	c.locate(route.Dest, c.pair.Attr().DestQPN)
	return nil
}

// Listen puts a UD pair on the wire, at those of the local addresses where the
// port can be had. If there are none, it returns the first reason with the Conn.
func (h *Host) Listen(pair *queue.Pair, port provider.PortInfo) (*Conn, error) {
	var first error
	listens := false
	for _, gid := range port.GIDs {
		if gid != (provider.GID{}) {
			_, err := h.listen(gid, pair.Number())
			if listens = listens || err == nil; first == nil {
				first = err
			}
		}
	}
	if listens {
		first = nil
	}
	return h.newConn(pair, ib.UD, port.MTU), first
}

func (h *Host) newConn(pair *queue.Pair, service ib.Service, mtu provider.MTU) *Conn {
	c := &Conn{host: h, pair: pair, service: service, mtu: int(mtu), scheduled: Never}
	c.retryAt, c.pausedUntil, c.ackAt, c.replyAt = Never, Never, Never, Never
	c.askAt = Never
	c.seq = pair.Requester().Transmitted()
	c.startWindow()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns[pair.Number()] = c
	return c
}

// Transmit implements queue.Transport.
func (c *Conn) Transmit() {
	c.now = c.host.Now()
	c.work()
}

// Collect implements queue.Transport. Acknowledgements come only by Poll.
func (c *Conn) Collect() { c.Transmit() }

// Resume implements queue.Transport. The peer tries again by itself.
func (c *Conn) Resume() {}

// Halt implements queue.Transport.
func (c *Conn) Halt() {
	if c.ackDue || c.ackAt != Never {
		c.ackDue = true
		c.answer()
	}
	c.flush()
	c.discard()
	c.halted = true
	h := c.host
	h.timers.set(c, Never)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conns[c.pair.Number()] == c { // or its successor is there already
		delete(h.conns, c.pair.Number())
	}
}

// work sends all that can be sent now.
func (c *Conn) work() {
	c.answer()
	if c.service == ib.UD {
		c.sendDatagrams()
	} else if !c.passive {
		c.sendRequests()
	}
	c.Flush()
}

// Flush sends the packets that have been written, and sets the timer.
func (c *Conn) Flush() {
	c.flush()
	c.schedule()
}

func (c *Conn) expire() {
	if c.pausedUntil <= c.now {
		c.unpause()
	}
	if c.ackAt <= c.now {
		c.ackDue, c.ackAt = true, Never
	}
	if c.askAt <= c.now {
		c.askAfterOwner()
	}
	if c.retryAt <= c.now {
		c.timeOut()
	}
	if c.service == ib.UD {
		c.Flush()
		c.pair.Requester().Kick() // its link may be shared with another transport
	} else {
		c.work()
	}
}

func (c *Conn) receive(e *endpoint, a *arrival) {
	pair := c.pair
	c.now = max(c.now, a.now)
	switch {
	case c.halted || !pair.Receiving():
		c.host.drop(a, queue.DropNotReady, "the QP is in the error state")
		return
	case c.service != ib.UD && (a.burst.Source != c.path.dest || e != c.path.endpoint):
		c.dropf(a, queue.DropWrongPeer, func() string {
			return fmt.Sprintf("the QP is connected from %v to %v", c.path.endpoint.address, c.path.dest)
		})
		return
	case a.Opcode == ib.CNP:
		c.heedCNP()
		return
	case a.Opcode.Service() != c.service || !a.known && c.service != ib.RC:
		c.dropf(a, queue.DropMalformed, func() string { return fmt.Sprintf("a %v QP does not take its opcode", pair.Type()) })
		return
	}
	pair.Count(queue.CountPacketsReceived)
	c.heard = true
	switch {
	case c.service == ib.UD:
		c.receiveDatagram(a)
	case c.service == ib.UC:
		c.receiveUnreliable(a)
	case a.Opcode.Is(ib.Response):
		c.receiveResponse(a)
	default:
		c.receiveRequest(a)
	}
	c.answerECN(e, a)
}

// dropf counts a packet. It builds the reason only if somebody reads it.
func (c *Conn) dropf(a *arrival, why queue.Counter, reason func() string) {
	c.pair.Count(why)
	if c.host.DropLog != nil {
		c.host.explain(a, why, reason())
	}
}

func (c *Conn) drop(a *arrival, why queue.Counter, reason string) {
	c.pair.Count(why)
	c.host.explain(a, why, reason)
}
