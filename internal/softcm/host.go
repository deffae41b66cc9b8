package softcm

import (
	"errors"
	"syscall"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/mad"
)

// These methods implement ibcm.Host.

func (m *RoCE) Random() uint32                 { return m.World.Random() }
func (m *RoCE) Dropped()                       { m.dropped.Add(1) }
func (m *RoCE) Probe(number provider.QPN) bool { return m.probe(number) }

// Drops returns how many messages have been dropped.
func (m *RoCE) Drops() uint64 { return m.dropped.Load() }

func (m *RoCE) Agent(peer ibcm.Peer) mad.ID {
	if w := m.wires[peer.Local]; w != nil {
		return w.agent
	}
	return 1 << portshare.AgentBits // A channel needs no steering.
}

func (m *RoCE) MTU(peer ibcm.Peer) provider.MTU {
	mtu := m.Table.Port().MTU
	if peer.Channel != 0 {
		return mtu
	}
	if route, err := m.RouteTo(m.Zoned(peer.Remote.Addr())); err == nil && route.MTU != 0 {
		return min(mtu, route.MTU)
	}
	return mtu
}

// Presence looks for the names of a peer on this host, which end with it.
func (m *RoCE) Presence(c *ibcm.Conn) ibcm.Presence {
	if c.Peer.Channel != 0 {
		return ibcm.Alive
	}
	if !m.Table.IsLocal(c.Peer.Remote) {
		return ibcm.Unknown
	}
	var socket sys.FD
	var err error
	if c.PeerID() == 0 {
		socket, _, err = m.dialPort(ibcm.Service{Local: c.Peer.Remote, ID: c.Service})
	} else {
		socket, err = m.Neighbours.DialOwner(m.Zoned(c.Peer.Remote.Addr()), portshare.AgentKey(uint32(c.PeerID())))
	}
	switch {
	case held(socket, err):
		return ibcm.Alive
	case errors.Is(err, syscall.ECONNREFUSED):
		return ibcm.Dead
	}
	return ibcm.Unknown
}
