package soft

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// router chooses addresses for a connection manager.
type router struct{ dev *device }

// port describes the device's only port.
func (r router) port() provider.PortInfo { return r.dev.addresses.current().Ports[0] }

// zoned gives an address the device's interface, if it means nothing without one.
func (r router) zoned(addr netip.Addr) netip.Addr {
	if addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast() {
		return addr.WithZone(r.dev.addresses.current().Interface)
	}
	return addr.WithZone("")
}

// refresh reads the addresses again, since one may be newer than its notice.
func (r router) refresh() {
	r.dev.addresses.refresh() // If this fails the old table stands.
}

// source chooses the device's address that reaches a destination: the destination
// itself, the one that the kernel's route has, or the one most like the destination.
func (r router) source(dest netip.Addr) (provider.GID, error) {
	if r.dev.addresses.has(dest.As16()) {
		return dest.As16(), nil
	}
	route, err := r.dev.world.RouteTo(r.zoned(dest))
	if err != nil && !dest.IsMulticast() { // A group is joined on the device, whatever the route.
		return provider.GID{}, provider.Errorf(provider.ErrUnreachable, "there is no route to %v (%v): check `ip route`", dest, err)
	}
	if routed := provider.GID(route.Source.As16()); err == nil && route.Source.IsValid() {
		if !r.dev.addresses.has(routed) {
			r.refresh()
		}
		if r.dev.addresses.has(routed) {
			return routed, nil
		}
	}
	usable := slices.DeleteFunc(slices.Clone(r.port().GIDs), func(g provider.GID) bool { return !r.reaches(g, dest) })
	if len(usable) == 0 {
		return provider.GID{}, provider.Errorf(provider.ErrUnreachable, "no address of %s reaches %v: choose another device", r.dev.addresses.current().Name, dest)
	}
	return slices.MaxFunc(usable, func(a, b provider.GID) int { return sharedBits(a, dest) - sharedBits(b, dest) }), nil
}

func (r router) reaches(g provider.GID, dest netip.Addr) bool {
	source := g.Addr()
	switch {
	case g == provider.GID{} || source.Is4() != dest.Is4():
		return false
	case dest.IsMulticast() || r.dev.addresses.isLocal(dest.As16()):
		return true
	}
	return source.IsLoopback() == dest.IsLoopback() && source.IsLinkLocalUnicast() == dest.IsLinkLocalUnicast()
}

func sharedBits(g provider.GID, dest netip.Addr) int {
	bits := dest.BitLen()
	for bits > 0 && !netip.PrefixFrom(dest, bits).Contains(g.Addr()) {
		bits--
	}
	return bits
}

// family is the part of an ID that says what :: stands for.
type family struct{ only6 atomic.Bool }

// OnlyIPv6 implements provider.IPv6Only.
func (f *family) OnlyIPv6() { f.only6.Store(true) }

// narrow drops the addresses that the ID does not want.
func (f *family) narrow(gids []provider.GID) []provider.GID {
	return slices.DeleteFunc(gids, func(g provider.GID) bool { return f.only6.Load() && g.Addr().Is4() })
}

// covered returns the device's addresses that a bound address stands for.
func (r router) covered(addr netip.Addr) []provider.GID {
	return slices.DeleteFunc(slices.Clone(r.port().GIDs), func(g provider.GID) bool {
		wanted := g == addr.As16() || addr.IsUnspecified() && (addr.Is6() || g.Addr().Is4())
		return g == provider.GID{} || !wanted
	})
}

// bindable returns the addresses that an ID takes when it is bound to one.
func (r router) bindable(addr netip.Addr) ([]provider.GID, error) {
	if addr.IsUnspecified() || len(r.covered(addr)) == 0 {
		r.refresh()
	}
	gids := r.covered(addr)
	if len(gids) == 0 && !addr.IsUnspecified() {
		return nil, provider.Errorf(syscall.EADDRNOTAVAIL, "%v is not an address of %s, which has %v", addr, r.dev.addresses.current().Name, r.port().GIDs)
	}
	return gids, nil
}

// resolve returns the two ends of the way to remote, for an ID that may be bound.
func (r router) resolve(bound, remote netip.Addr) (source provider.GID, dest netip.Addr, err error) {
	if !r.port().Active {
		r.refresh()
	}
	if !r.port().Active {
		return source, dest, provider.Errorf(provider.ErrUnreachable, "the port of %s is down: bring its interface up", r.dev.addresses.current().Name)
	}
	if dest = remote.Unmap(); dest.IsUnspecified() { // this host
		own := r.covered(dest)
		if len(own) == 0 {
			return source, dest, provider.Errorf(provider.ErrUnreachable, "%s has no address for %v to stand for", r.dev.addresses.current().Name, dest)
		}
		dest = own[0].Addr()
	}
	switch {
	case !bound.IsValid() || bound.IsUnspecified():
		source, err = r.source(dest)
	case bound.Is4() != dest.Is4():
		err = provider.Errorf(provider.ErrUnreachable, "%v cannot reach %v: choose a local address of the same IP version", bound, dest)
	default:
		source = bound.As16()
	}
	return source, dest, err
}

func (r router) route(local provider.GID, port uint16, remote netip.AddrPort) provider.CMRoute {
	info := r.port()
	return provider.CMRoute{
		Local:  netip.AddrPortFrom(r.zoned(local.Addr()), port),
		Remote: netip.AddrPortFrom(r.zoned(remote.Addr()), remote.Port()),
		Port:   info.Number, GIDIndex: slices.Index(info.GIDs, local),
	}
}

// freePort draws a port from the range that Linux uses.
func freePort() uint16 {
	const first, count = 32768, 61000 - 32768
	return uint16(first + sys.Random32()%count)
}
