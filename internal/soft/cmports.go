package soft

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/mad"
)

// portName is a port on one address.
type portName ibcm.Service

// portClaim is an ID's hold on a port. A wildcard has one for each address.
type portClaim struct {
	name    portName
	socket  sys.FD  // makes it unique in the network namespace, and takes local peers
	wire    *cmWire // once a listener's requests are steered here
	wireErr error
}

func (id *cmID) service(port uint16) mad.ServiceID { return mad.IPService(uint16(id.space), port) }

func (m *manager) socketName(p portName) string {
	return fmt.Sprintf("%s%v/%d", portPrefix(p.ID), m.zoned(p.Local.Addr()), p.ID.Port())
}

func portPrefix(service mad.ServiceID) string { return fmt.Sprintf("weft/cm/%x/", service.Space()) }

// door names the door of a Wildcard that has the port.
func (p portName) door() string {
	return portshare.DoorName(p.Local.Addr(), portshare.ServiceKey(uint64(p.ID)))
}

// held reports whether a dial has found a name's owner.
func held(socket sys.FD, dialErr error) bool {
	if dialErr == nil {
		socket.Close()
	}
	return dialErr == nil || errors.Is(dialErr, syscall.EAGAIN)
}

func checkBacklog(backlog int) error {
	return provider.InRange("the backlog", backlog, 1, ibcm.MaxConns)
}

func (p portName) inUse() error { return portInUse(p.Local, p.ID.Port()) }

func portInUse(local provider.GID, port uint16) error {
	return provider.Errorf(syscall.EADDRINUSE, "port %d of %v is in use: choose another, or 0 for any", port, local)
}

// Bind implements provider.CMID.
func (id *cmID) Bind(local netip.AddrPort) error {
	return id.do(func(*manager) error { return id.bind(local) })
}

func (id *cmID) bind(local netip.AddrPort) error {
	m, addr := id.m, local.Addr().Unmap()
	if id.route.Local.IsValid() {
		return errBound
	}
	gids, err := m.bindable(addr)
	if err != nil {
		return err
	}
	gids = id.narrow(gids)
	for try := 1; ; try++ {
		port := cmp.Or(local.Port(), freePort())
		err := id.claimAll(gids, port)
		if err == nil {
			id.route.Local = netip.AddrPortFrom(m.zoned(addr), port)
		}
		if local.Port() != 0 || !errors.Is(err, syscall.EADDRINUSE) || try == claimTries {
			return err
		}
	}
}

func (id *cmID) claimAll(gids []provider.GID, port uint16) error {
	for _, g := range gids {
		if _, err := id.claim(portName{g, id.service(port)}); err != nil {
			id.unclaim(func(*portClaim) bool { return true })
			return err
		}
	}
	return nil
}

func (id *cmID) claim(name portName) (*portClaim, error) {
	m, c := id.m, &portClaim{name: name, socket: sys.NoFD}
	if m.ports[name] != nil {
		return nil, name.inUse()
	}
	if !m.dev.simulated {
		if err := m.listenLocal(c); errors.Is(err, syscall.EADDRINUSE) {
			return nil, name.inUse()
		} else if err != nil {
			return nil, fmt.Errorf("claim port %d of %v: %w", name.ID.Port(), name.Local, err)
		}
		if held(sys.Dial(name.door())) {
			m.closeSocket(&c.socket)
			return nil, name.inUse()
		}
	}
	m.ports[name], id.claims = c, append(id.claims, c)
	return c, nil
}

// unclaim gives up the chosen claims. Their sockets go last, so that a port's next
// owner finds the rest free.
func (id *cmID) unclaim(chosen func(*portClaim) bool) {
	m := id.m
	id.claims = slices.DeleteFunc(id.claims, func(c *portClaim) bool {
		if !chosen(c) {
			return false
		}
		m.engine.Unlisten(ibcm.Service(c.name))
		if c.wire != nil {
			c.wire.Release(portshare.ServiceKey(uint64(c.name.ID)))
		}
		m.closeSocket(&c.socket)
		delete(m.ports, c.name)
		return true
	})
}

// Listen implements provider.CMID.
func (id *cmID) Listen(backlog int) error {
	return id.do(func(m *manager) error {
		if !id.route.Local.IsValid() || id.route.Remote.IsValid() || id.listener != nil {
			return errUnbound
		}
		if err := checkBacklog(backlog); err != nil {
			return err
		}
		id.listener = &ibcm.Listener{Owner: id, Backlog: backlog}
		for _, c := range id.claims {
			if id.serve(c); m.dev.simulated && c.wireErr != nil { // it has no local peers to fall back on
				return c.wireErr
			}
		}
		return nil
	})
}

// serve brings a port's requests to the listener: those of the wire too, if it can.
func (id *cmID) serve(c *portClaim) {
	id.m.engine.Listen(ibcm.Service(c.name), id.listener)
	if c.wire != nil {
		return
	}
	w, err := id.m.openWire(c.name.Local)
	if err == nil {
		if err = w.Claim(portshare.ServiceKey(uint64(c.name.ID))); err == nil {
			c.wire = w
		} else if errors.Is(err, syscall.EADDRINUSE) {
			err = c.name.inUse()
		}
	}
	c.wireErr = err
}

// follow brings a listener up to date with the device's addresses.
func (id *cmID) follow() {
	if addr := id.route.Local.Addr(); addr.IsUnspecified() {
		gids := id.narrow(id.m.covered(addr))
		id.unclaim(func(c *portClaim) bool { return !slices.Contains(gids, c.name.Local) })
		id.missed = nil
		for _, g := range gids {
			if !slices.ContainsFunc(id.claims, func(c *portClaim) bool { return c.name.Local == g }) {
				_, err := id.claim(portName{g, id.service(id.route.Local.Port())})
				id.missed = errors.Join(id.missed, err)
			}
		}
	}
	for _, c := range id.claims {
		id.serve(c)
	}
}

// WireErr implements provider.CMID.
func (id *cmID) WireErr() error {
	return id.do(func(*manager) error {
		errs := []error{id.missed}
		for _, c := range id.claims {
			if c.wireErr != nil {
				errs = append(errs, fmt.Errorf("on %v, only this host is served: %w", c.name.Local, c.wireErr))
			}
		}
		return errors.Join(errs...)
	})
}
