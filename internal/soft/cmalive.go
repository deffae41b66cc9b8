package soft

import (
	"errors"
	"syscall"
	"time"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// KeepAlive implements provider.Keeper.
func (id *cmID) KeepAlive() {
	id.doConn(func(e *ibcm.Engine) error {
		e.KeepAlive(time.Now(), id.conn)
		return nil
	})
}

// Probe implements ibcm.Host.
func (m *manager) Probe(number provider.QPN) bool {
	m.dev.mu.Lock()
	q := m.dev.qps[number]
	m.dev.mu.Unlock()
	if q == nil {
		return true // the program has closed it, which says nothing of the peer
	}
	q.Lock()
	defer q.Unlock()
	if q.path != provider.PathRoCE { // shared memory knows by itself when a peer dies
		return true
	}
	if q.Persistence().Patience != 0 { // a stream sends probes of its own, and has its own patience
		return true
	}
	return q.conn.Probe()
}

// Presence implements ibcm.Host. A peer on this host holds names, which end with it.
func (m *manager) Presence(c *ibcm.Conn) ibcm.Presence {
	if c.Peer.Channel != 0 {
		return ibcm.Alive
	}
	if m.dev.simulated || !m.dev.addresses.isLocal(c.Peer.Remote) {
		return ibcm.Unknown
	}
	var socket sys.FD
	var err error
	if c.PeerID() == 0 {
		socket, _, err = m.dialPort(portName{c.Peer.Remote, c.Service})
	} else {
		socket, err = portshare.DialOwner(m.zoned(c.Peer.Remote.Addr()), portshare.AgentKey(uint32(c.PeerID())))
	}
	switch {
	case held(socket, err):
		return ibcm.Alive
	case errors.Is(err, syscall.ECONNREFUSED):
		return ibcm.Dead
	}
	return ibcm.Unknown
}
