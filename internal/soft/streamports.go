package soft

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/transport/iwarp"
)

// Bind implements provider.CMID. A wildcard binds each address by itself, since TCP's own
// would take the port on every device.
func (id *streamID) Bind(local netip.AddrPort) error {
	return id.do(func() error {
		if id.route.Local.IsValid() {
			return errBound
		}
		addr := local.Addr().Unmap()
		gids, err := id.m.bindable(addr)
		if err != nil {
			return err
		}
		gids = id.narrow(gids)
		id.bound = map[provider.GID]link.Stream{}
		for try := 1; ; try++ {
			port, err := id.bindAll(gids, local.Port())
			if err == nil {
				id.route.Local = netip.AddrPortFrom(id.m.zoned(addr), port)
			}
			if local.Port() != 0 || !errors.Is(err, syscall.EADDRINUSE) || try == claimTries {
				return err
			}
		}
	})
}

// bindAll lets TCP choose, on the first address, a port that is 0.
func (id *streamID) bindAll(gids []provider.GID, port uint16) (uint16, error) {
	if len(gids) == 0 && port == 0 {
		port = freePort()
	}
	for _, g := range gids {
		if err := id.bind(g, port); err != nil {
			id.unbind(nil)
			return 0, err
		}
		local, _ := id.bound[g].Addrs()
		port = local.Port()
	}
	return port, nil
}

func (id *streamID) bind(g provider.GID, port uint16) error {
	stream, err := id.m.host.Bind(netip.AddrPortFrom(id.m.zoned(g.Addr()), port))
	if err == nil {
		id.bound[g] = stream
	}
	return portError(g, port, err)
}

func portError(g provider.GID, port uint16, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EADDRINUSE):
		return portInUse(g, port)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("TCP port %d of %v: %w: choose one from 1024 up", port, g, err)
	}
	return fmt.Errorf("TCP port %d of %v: %w", port, g, err)
}

// unbind closes the ID's sockets, but for those of some addresses.
func (id *streamID) unbind(keep []provider.GID) {
	for g := range id.bound {
		if !slices.Contains(keep, g) {
			id.drop(g)
		}
	}
}

func (id *streamID) drop(g provider.GID) {
	if id.listener != nil {
		id.listener.Stop(id.bound[g])
	}
	id.bound[g].Close()
	delete(id.bound, g)
}

// Listen implements provider.CMID.
func (id *streamID) Listen(backlog int) error {
	return id.do(func() error {
		if !id.route.Local.IsValid() || id.route.Remote.IsValid() || id.listener != nil {
			return errUnbound
		}
		if err := checkBacklog(backlog); err != nil {
			return err
		}
		id.listener = &iwarp.Listener{Host: id.m.host, Backlog: backlog, Requested: id.requested}
		if !id.m.dev.simulated {
			id.sign = putUpSign(id.route.Local.Port())
		}
		for g := range id.bound {
			if err := id.serve(g); err != nil {
				return err
			}
		}
		return nil
	})
}

func (id *streamID) serve(g provider.GID) error {
	err := id.listener.Serve(id.bound[g])
	if err != nil {
		id.drop(g)
	}
	return portError(g, id.route.Local.Port(), err)
}

// follow brings a wildcard listener up to date with the device's addresses.
func (id *streamID) follow() {
	gids := id.narrow(id.m.covered(id.route.Local.Addr()))
	id.unbind(gids)
	id.missed = nil
	for _, g := range gids {
		if id.bound[g] != nil {
			continue
		}
		err := id.bind(g, id.route.Local.Port())
		if err == nil {
			err = id.serve(g)
		}
		id.missed = errors.Join(id.missed, err)
	}
}

// WireErr implements provider.CMID.
func (id *streamID) WireErr() error { return id.do(func() error { return id.missed }) }

func (id *streamID) requested(setup *iwarp.Setup, r iwarp.Request) {
	child := id.m.add(id.current())
	child.setup, setup.Notify = setup, child.raise
	child.route = id.m.route(r.Local.Addr().As16(), r.Local.Port(), r.Remote)
	id.raise(provider.CMEvent{Type: provider.CMRequest, ID: child, Private: r.Private, Offer: r.Offer})
}
