package softcm

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/weft/weft/internal/cmid"
	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/mad"
)

// portClaim is an ID's hold on a port of one address.
type portClaim struct {
	socket sys.FD // Its name makes the claim unique in the network namespace, and it takes local peers.
	wire   *wire  // It is set once a listener's requests are steered here.
}

func (m *RoCE) socketName(s ibcm.Service) string {
	return fmt.Sprintf("%s%v/%d", portPrefix(s.ID), m.Zoned(s.Local.Addr()), s.ID.Port())
}

func portPrefix(service mad.ServiceID) string { return fmt.Sprintf("weft/cm/%x/", service.Space()) }

func keyOf(service mad.ServiceID) portshare.Key { return portshare.ServiceKey(uint64(service)) }

// dialDoor connects to the door of a Wildcard that has the port.
func (m *RoCE) dialDoor(s ibcm.Service) (sys.FD, error) {
	return m.Neighbours.Dial(portshare.DoorName(s.Local.Addr(), keyOf(s.ID)))
}

// held reports whether a dial has found a name's owner.
func held(socket sys.FD, dialErr error) bool {
	if dialErr == nil {
		socket.Close()
	}
	return dialErr == nil || errors.Is(dialErr, syscall.EAGAIN)
}

// isAgent reports whether the ID serves a Wildcard, whose door holds the port for it.
func (e *roceEnd) isAgent() bool { return e.listener != nil && !e.id.Path.Local.IsValid() }

func (e *roceEnd) Claim(local netip.AddrPort) (uint16, error) {
	m := e.m
	if local.Port() == 0 {
		local = netip.AddrPortFrom(local.Addr(), cmid.DrawPort(m.World.Random))
	}
	service, c := e.service(local), &portClaim{socket: sys.NoFD}
	if m.ports[service] != nil {
		return 0, portInUse(local)
	}
	if e.isAgent() {
		m.engine.Listen(service, e.listener)
	} else if err := m.listenLocal(c, service); errors.Is(err, syscall.EADDRINUSE) {
		return 0, portInUse(local)
	} else if err != nil {
		return 0, fmt.Errorf("claim port %d of %v: %w", local.Port(), local.Addr(), err)
	}
	m.ports[service] = c
	return local.Port(), nil
}

// Release closes the socket last, so that the port's next owner finds the rest free.
func (e *roceEnd) Release(local netip.AddrPort) {
	m, service := e.m, e.service(local)
	c := m.ports[service]
	m.engine.Unlisten(service)
	if c.wire != nil {
		c.wire.Release(keyOf(service.ID))
	}
	m.closeSocket(&c.socket)
	delete(m.ports, service)
}

func (e *roceEnd) Listen(backlog int) { e.listener = &ibcm.Listener{Owner: e, Backlog: backlog} }

// Serve takes the requests of this host, and those of the wire if it can.
func (e *roceEnd) Serve(local netip.AddrPort) error {
	m, service := e.m, e.service(local)
	c := m.ports[service]
	m.engine.Listen(service, e.listener)
	w, err := m.openWire(service.Local)
	if err == nil {
		err = w.Claim(keyOf(service.ID))
		if errors.Is(err, syscall.EADDRINUSE) {
			err = portInUse(local)
		}
	}
	switch {
	case err == nil:
		c.wire = w
	case c.socket != sys.NoFD || e.isAgent(): // Otherwise there are no local peers to fall back on.
		err = fmt.Errorf("on %v, %w: %w", service.Local, cmid.ErrOnlyLocal, err)
	}
	return err
}
