package ibcm

import (
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// The protocol has no keep-alive, so an idle connection's QP asks for an acknowledgement,
// which every peer gives. If none comes, an MRA about no message follows. Linux ignores that,
// and an engine that does not know the connection rejects it, which shows a restart.
const (
	// ProbeEvery is how often a connection is looked at.
	ProbeEvery = 15 * time.Second
	// MaxSilence is how long a peer may be paused, or out of reach. It is as long as Linux's TCP
	// repeats a segment.
	MaxSilence = 16 * time.Minute
)

// Presence is what the host knows of a silent peer.
type Presence uint8

// The presences.
const (
	Unknown Presence = iota // It is on another host.
	Alive
	Dead
)

// KeepAlive watches an established connection. A channel needs that not, since it ends with
// its peer.
func (e *Engine) KeepAlive(now time.Time, c *Conn) {
	if c.state == established && c.Peer.Channel == 0 {
		e.timers.set(c, now.Add(ProbeEvery))
	}
}

// probe counts looks and not time, so a pause of this process is not held against the peer.
func (e *Engine) probe(now time.Time, c *Conn) {
	e.timers.set(c, now.Add(ProbeEvery))
	if e.host.Probe(provider.QPN(c.ownQPN())) {
		c.silentLooks = 0
		return
	}
	silence := time.Duration(c.silentLooks) * ProbeEvery // It counts from the first probe.
	c.silentLooks++
	if silence == 0 {
		return
	}
	switch presence := e.host.Presence(c); {
	case presence == Dead:
		e.fail(now, c, nil, provider.Errorf(provider.ErrDisconnected, "the peer on this host has died"))
	case presence == Unknown && silence >= e.atLeast(MaxSilence):
		err := provider.Errorf(provider.ErrDisconnected, "the peer has answered no keep-alive for %v: its process or its host has gone, or the network is down", silence)
		e.fail(now, c, &mad.DREQ{IDs: c.ids, QPN: c.peerQPN()}, err)
	default:
		e.Inquire(c)
	}
}

// Inquire asks whether the peer still knows an established connection. If not, that ends it.
func (e *Engine) Inquire(c *Conn) {
	if c.state == established {
		e.send(c, c.delay(mad.AboutOther))
	}
}

// PortClosed ends a Conn whose peer's host has said that nothing there takes RoCE.
func (e *Engine) PortClosed(now time.Time, c *Conn) {
	err := provider.Errorf(provider.ErrDisconnected, "UDP port 4791 of %v is closed: the peer's program has ended", c.Peer.Remote)
	if c.state == reqSent {
		err = provider.Errorf(provider.ErrRefused, "connection refused: UDP port 4791 of %v is closed: is the program running there?", c.Peer.Remote)
	}
	e.Sever(now, c, err)
}

// OfQP returns the connection of one of this end's QPs, or nil. One that is disconnecting does not
// count, since its QP's number may serve another already.
func (e *Engine) OfQP(qpn provider.QPN) *Conn {
	for _, c := range e.conns {
		if c.namesOwnQP() && c.ownQPN() == uint32(qpn) && c.state < dreqSent {
			return c
		}
	}
	return nil
}

func (c *Conn) namesOwnQP() bool { return c.req != nil && (!c.passive || c.rep != nil) }

// PeerID returns the peer's name for the connection, or 0 if it has given none.
func (c *Conn) PeerID() mad.ID { return c.ids.Receiver }
