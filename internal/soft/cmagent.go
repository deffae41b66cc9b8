package soft

import (
	"slices"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// A Wildcard's agent is an ID that is not bound. It claims the port on the addresses that it is
// told of, without names, since the Wildcard's door holds it.

func (id *cmID) isAgent() bool { return id.listener != nil && !id.route.Local.IsValid() }

func (id *cmID) claimAsAgent(name portName, backlog int) *portClaim {
	if id.listener == nil {
		id.listener = &ibcm.Listener{Owner: id, Backlog: backlog}
	}
	c := id.m.ports[name]
	if c == nil {
		c = &portClaim{name: name, socket: sys.NoFD}
		id.m.ports[name], id.claims = c, append(id.claims, c)
	}
	id.m.engine.Listen(ibcm.Service(name), id.listener)
	return c
}

// serveWire takes a port's requests from the wire. If it cannot, WireErr says why.
func (id *cmID) serveWire(name portName, backlog int) error {
	return id.do(func(*manager) error {
		id.serve(id.claimAsAgent(name, backlog))
		return nil
	})
}

// serveLocal takes over a dialer's socket, unless it fails.
func (id *cmID) serveLocal(name portName, backlog int, socket sys.FD) error {
	return id.do(func(m *manager) error {
		id.claimAsAgent(name, backlog)
		m.newChannel(socket, ibcm.Peer{Local: name.Local}) // if this fails, the dialer sees the end
		return nil
	})
}

// followAsAgent gives up the addresses that have gone, and tries again those that were tentative.
func (id *cmID) followAsAgent() {
	gids := id.m.port().GIDs
	id.unclaim(func(c *portClaim) bool { return !slices.Contains(gids, c.name.Local) })
	for _, c := range id.claims {
		if c.wireErr != nil {
			id.serve(c)
		}
	}
}

// refusalFrame tells a dialer why a Wildcard cannot serve it.
func refusalFrame(why error) []byte {
	frame := append([]byte{refusalMark}, why.Error()...)
	return frame[:min(len(frame), frameSize)]
}

func parseRefusal(frame []byte) error {
	return provider.Errorf(provider.ErrRefused, "connection refused: the port's owner on this host says %q", frame[1:])
}
