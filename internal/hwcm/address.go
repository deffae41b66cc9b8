package hwcm

import (
	"cmp"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/cmid"
	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// Addresses returns the IP addresses of a kernel device. Link-local IPv6 ones have a zone.
func Addresses(d *provider.DeviceInfo) []netip.Addr {
	var all []netip.Addr
	for _, p := range d.Ports {
		for _, name := range p.Interfaces {
			for _, addr := range sys.AddressesOf(name) {
				all = append(all, cmid.Zoned(addr, name))
			}
		}
	}
	return all
}

// Addresses implements cmid.Backend.
func (m *Manager) Addresses() []netip.Addr { return Addresses(m.device.Description()) }

// Refresh implements cmid.Backend. If it fails the old description stands.
func (m *Manager) Refresh() { m.device.Refresh() }

// Zoned implements cmid.Backend. A device may have several interfaces, so a zone that is given stays.
func (m *Manager) Zoned(addr netip.Addr) netip.Addr {
	return cmid.Zoned(addr, cmp.Or(addr.Zone(), m.device.Description().Interface))
}

// Destination implements cmid.Backend. It gives the device's own address for those that mean this host.
func (m *Manager) Destination(addr netip.Addr) (netip.Addr, error) {
	if !m.device.Description().Active() {
		m.Refresh()
	}
	if !m.device.Description().Active() {
		return addr, provider.Errorf(provider.ErrUnreachable, "no port of %s is up: see `rdma link`", m.name)
	}
	if !addr.IsUnspecified() && !addr.IsLoopback() {
		return addr, nil
	}
	own := cmid.Covered(m.Addresses(), netip.IPv4Unspecified())
	if len(own) == 0 && addr.Is6() {
		own = m.Addresses()
	}
	if len(own) == 0 {
		return addr, provider.Errorf(provider.ErrUnreachable, "%s has no address for %v to stand for", m.name, addr)
	}
	return own[0], nil
}

// Source implements cmid.Backend. It chooses the address that the kernel's route has, or else the
// first of its kind.
func (m *Manager) Source(dest netip.Addr) (netip.Addr, error) {
	own := m.Addresses()
	routed, _, err := sys.RouteTo(dest)
	if err != nil && !dest.IsMulticast() { // A group is joined on the device, whatever the route.
		return routed, provider.Errorf(provider.ErrUnreachable, "there is no route to %v (%v): check `ip route`", dest, err)
	}
	routed = cmid.Zoned(routed, dest.Zone())
	if slices.Contains(own, routed) {
		return routed, nil
	}
	for _, a := range own {
		if a.Is4() == dest.Is4() && a.Zone() == dest.Zone() {
			return a, nil
		}
	}
	return routed, provider.Errorf(provider.ErrUnreachable, "no address of %s reaches %v: give its interface one, or choose another device", m.name, dest)
}

func sockaddr(a netip.AddrPort) *ibv.Sockaddr {
	index, _ := sys.ZoneIndex(a.Addr()) // If its interface has gone, the address has no scope.
	return ibv.NewSockaddr(a, index)
}

// checkDevice checks that the kernel, which goes by the address alone, has put an ID on
// this device.
func (m *Manager) checkDevice(ptr ibv.Ptr) error {
	raw, chosen := ibv.At[ibv.CMID](ptr), "no device"
	if raw.Context != 0 {
		chosen = ibv.String(ibv.At[ibv.Device](ibv.At[ibv.Context](raw.Context).Device).Name[:])
	}
	if chosen != m.name {
		return provider.Errorf(syscall.EADDRNOTAVAIL, "the kernel gives %v to %s, and not to %s: use another address or device", raw.Local.AddrPort().Addr(), chosen, m.name)
	}
	return nil
}

// readRoute returns the addresses that the kernel has given an ID. zone is that of its bound address, if any.
func (m *Manager) readRoute(ptr ibv.Ptr, zone string) provider.CMRoute {
	raw, info := ibv.At[ibv.CMID](ptr), m.device.Description()
	local, remote := raw.Local.AddrPort(), raw.Remote.AddrPort()
	number := min(max(int(raw.Port), 1), len(info.Ports))
	gid := provider.GID(raw.GID)
	if info.Transport == provider.TransportRoCE {
		gid = local.Addr().As16()
	}
	if !m.iwarp && !slices.Contains(info.Ports[number-1].GIDs, gid) {
		m.Refresh() // The address may be newer than its event.
	}
	p := &m.device.Description().Ports[number-1]
	if zone == "" && len(p.Interfaces) > 0 {
		zone = p.Interfaces[0]
	}
	zone = cmp.Or(zone, info.Interface)
	return provider.CMRoute{
		Local:  netip.AddrPortFrom(cmid.Zoned(local.Addr(), zone), local.Port()),
		Remote: netip.AddrPortFrom(cmid.Zoned(remote.Addr(), zone), remote.Port()),
		Port:   number, GIDIndex: max(slices.Index(p.GIDs, gid), 0),
	}
}
