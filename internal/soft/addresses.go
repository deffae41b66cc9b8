package soft

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/world"
)

// addresses follows the host's interfaces, for an open device.
type addresses struct {
	events *queue.Events
	routes world.Routes

	mu    sync.Mutex
	info  provider.DeviceInfo // its slices are replaced, never changed
	local []provider.GID      // of all interfaces
}

func (a *addresses) current() provider.DeviceInfo {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.info
}

// refresh reads the interfaces again, and raises events for what has changed.
func (a *addresses) refresh() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	netifs, err := a.routes.Interfaces()
	if err != nil {
		return err
	}
	was := a.info.Ports[0]
	now := provider.PortInfo{Number: was.Number, MTU: was.MTU} // if the interface is gone
	a.local = nil
	for _, l := range netifs {
		a.local = append(a.local, l.Port.GIDs...)
		if l.Name == a.info.Interface {
			now = l.Port
		}
	}
	for _, g := range was.GIDs { // any device can be opened with the loopback addresses
		if g.IsLoopback() && slices.Contains(a.local, g) {
			now.GIDs = append(now.GIDs, g)
		}
	}
	now.GIDs = keepIndices(was.GIDs, now.GIDs)
	a.info.Ports = []provider.PortInfo{now}

	if now.Active && !was.Active {
		a.events.Raise(provider.Event{Type: provider.EventPortActive, Port: now.Number})
	} else if was.Active && !now.Active {
		a.events.Raise(provider.Event{Type: provider.EventPortDown, Port: now.Number})
	}
	if !slices.Equal(was.GIDs, now.GIDs) {
		a.events.Raise(provider.Event{Type: provider.EventGIDChange, Port: now.Number})
	}
	return nil
}

// keepIndices returns a table of the present GIDs, in which those of the old table
// keep their places, and new ones fill the gaps.
func keepIndices(old, present []provider.GID) []provider.GID {
	table := make([]provider.GID, len(old))
	for i, g := range old {
		if slices.Contains(present, g) {
			table[i] = g
		}
	}
	for _, g := range present {
		if slices.Contains(table, g) {
			continue
		}
		if gap := slices.Index(table, provider.GID{}); gap >= 0 {
			table[gap] = g
		} else {
			table = append(table, g)
		}
	}
	return table
}

// has reports whether a GID is the device's.
func (a *addresses) has(g provider.GID) bool {
	port := a.current().Ports[0]
	return slices.Contains(port.GIDs, g)
}

// owns is has for an address whose zone, if any, names an interface.
func (a *addresses) owns(addr netip.Addr) bool {
	return a.has(addr.As16()) && (addr.Zone() == "" || addr.Zone() == a.current().Interface)
}

// none reports whether the device has lost all its addresses.
func (a *addresses) none() bool {
	return !slices.ContainsFunc(a.current().Ports[0].GIDs, func(g provider.GID) bool { return g != provider.GID{} })
}

func (a *addresses) isLocal(g provider.GID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Contains(a.local, g)
}

// resolve checks a route, and returns its port and its source address.
func (a *addresses) resolve(route provider.Route) (provider.PortInfo, provider.GID, error) {
	if !a.isLocal(route.Dest) {
		a.refresh() // the address may be newer than its notice; if this fails, it is not found
	}
	info := a.current()
	port, source, err := info.Source(route.Port, route.GIDIndex)
	switch dest := route.Dest.Addr(); {
	case err != nil:
	case source.Addr().IsLoopback() && !dest.IsUnspecified() && !dest.IsLoopback() && !dest.IsMulticast() && !a.isLocal(route.Dest):
		err = provider.Errorf(provider.ErrUnreachable, "GID %v is not an address of this host, and the loopback address %v of %s reaches no other: use the device of the interface that does", dest, source, info.Name)
	default:
		err = route.CheckIP(source)
	}
	return port, source, err
}
