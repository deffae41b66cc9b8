// Package addrtable keeps the addresses of an open software device, as the host's interfaces change.
package addrtable

import (
	"slices"
	"sync"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/world"
)

// Table is safe for concurrent use.
type Table struct {
	raise  func(provider.Event)
	routes world.Routes

	mu    sync.Mutex
	info  provider.DeviceInfo // Its slices are replaced, and never changed.
	local []provider.GID      // These are the addresses of all interfaces.
}

// New returns the table of a device. It knows of the other interfaces after the first Refresh.
func New(info provider.DeviceInfo, routes world.Routes, raise func(provider.Event)) *Table {
	return &Table{info: info, routes: routes, raise: raise}
}

// Port describes the device's only port.
func (t *Table) Port() provider.PortInfo { return t.Info().Ports[0] }

// Info describes the device as it is now.
func (t *Table) Info() provider.DeviceInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.info
}

// Refresh reads the interfaces again, and raises events for what has changed.
func (t *Table) Refresh() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	netifs, err := t.routes.Interfaces()
	if err != nil {
		return err
	}
	was := t.info.Ports[0]
	now := provider.PortInfo{Number: was.Number, MTU: was.MTU} // This stands if the interface is gone.
	t.local = nil
	for _, l := range netifs {
		t.local = append(t.local, l.Port.GIDs...)
		if l.Name == t.info.Interface {
			now = l.Port
		}
	}
	for _, g := range was.GIDs { // Any device can be opened with the loopback addresses.
		if g.IsLoopback() && slices.Contains(t.local, g) {
			now.GIDs = append(now.GIDs, g)
		}
	}
	now.GIDs = keepIndices(was.GIDs, now.GIDs)
	t.info.Ports = []provider.PortInfo{now}

	if now.Active && !was.Active {
		t.raise(provider.Event{Type: provider.EventPortActive, Port: now.Number})
	} else if was.Active && !now.Active {
		t.raise(provider.Event{Type: provider.EventPortDown, Port: now.Number})
	}
	if !slices.Equal(was.GIDs, now.GIDs) {
		t.raise(provider.Event{Type: provider.EventGIDChange, Port: now.Number})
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

// Has reports whether a GID is the device's.
func (t *Table) Has(g provider.GID) bool { return slices.Contains(t.Port().GIDs, g) }

// IsLocal reports whether a GID is an address of this host.
func (t *Table) IsLocal(g provider.GID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Contains(t.local, g)
}

// Resolve checks a route, and returns its port and its source address.
func (t *Table) Resolve(route provider.Route) (provider.PortInfo, provider.GID, error) {
	if !t.IsLocal(route.Dest) {
		t.Refresh() // The address may be newer than its notice; if this fails, it is not found.
	}
	info := t.Info()
	port, source, err := info.Source(route.Port, route.GIDIndex)
	dest := route.Dest.Addr()
	namesHost := !dest.IsUnspecified() && !dest.IsLoopback() && !dest.IsMulticast()
	switch {
	case err != nil:
	case source.Addr().IsLoopback() && namesHost && !t.IsLocal(route.Dest):
		err = provider.Errorf(provider.ErrUnreachable, "GID %v is not an address of this host, and the loopback address %v of %s reaches no other: use the device of the interface that does", dest, source, info.Name)
	default:
		err = route.CheckIP(source)
	}
	return port, source, err
}
