package hwcm

import (
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// Addresses returns the IP addresses of a kernel device. Link-local IPv6 ones have a zone.
func Addresses(d *provider.DeviceInfo) []netip.Addr {
	var all []netip.Addr
	for _, p := range d.Ports {
		for _, name := range p.Interfaces {
			in, err := net.InterfaceByName(name)
			if err != nil {
				continue // it has just gone
			}
			addrs, _ := in.Addrs()
			for _, a := range addrs {
				if prefix, err := netip.ParsePrefix(a.String()); err == nil {
					all = append(all, zoned(prefix.Addr(), name))
				}
			}
		}
	}
	return all
}

// zoned gives an address an interface, if it means nothing without one.
func zoned(addr netip.Addr, name string) netip.Addr {
	if addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast() {
		return addr.WithZone(name)
	}
	return addr.WithZone("")
}

// zoned is for an address that may have a zone already.
func (d *Manager) zoned(addr netip.Addr) netip.Addr {
	if addr.Zone() != "" {
		return zoned(addr, addr.Zone())
	}
	return zoned(addr.Unmap(), d.device.Description().Interface)
}

// covered returns the device's addresses that a bound address stands for.
func (d *Manager) covered(addr netip.Addr) []netip.Addr {
	return slices.DeleteFunc(Addresses(d.device.Description()), func(a netip.Addr) bool {
		return a != addr && !(addr.IsUnspecified() && (addr.Is6() || a.Is4()))
	})
}

// source chooses the device's address that reaches a destination: the one that the
// kernel's route has, or else the first of its kind.
func (d *Manager) source(dest netip.Addr) (netip.Addr, error) {
	own := d.covered(netip.IPv6Unspecified())
	routed, _, err := sys.RouteTo(dest)
	if err != nil && !dest.IsMulticast() { // a group is joined on the device, whatever the route
		return routed, provider.Errorf(provider.ErrUnreachable, "there is no route to %v (%v): check `ip route`", dest, err)
	}
	if routed = zoned(routed, dest.Zone()); slices.Contains(own, routed) {
		return routed, nil
	}
	for _, a := range own {
		if a.Is4() == dest.Is4() && a.Zone() == dest.Zone() {
			return a, nil
		}
	}
	return routed, provider.Errorf(provider.ErrUnreachable, "no address of %s reaches %v: give its interface one, or choose another device", d.name, dest)
}

func sockaddr(a netip.AddrPort) *ibv.Sockaddr {
	if zone := a.Addr().Zone(); zone != "" {
		if in, err := net.InterfaceByName(zone); err == nil {
			return ibv.NewSockaddr(a, in.Index)
		}
	}
	return ibv.NewSockaddr(a, 0)
}

// checkDevice checks that the kernel, which goes by the address alone, has put an ID on
// this device.
func (d *Manager) checkDevice(ptr ibv.Ptr) error {
	raw, chosen := ibv.At[ibv.CMID](ptr), "no device"
	if raw.Context != 0 {
		chosen = ibv.String(ibv.At[ibv.Device](ibv.At[ibv.Context](raw.Context).Device).Name[:])
	}
	if chosen != d.name {
		return provider.Errorf(syscall.EADDRNOTAVAIL, "the kernel gives %v to %s, and not to %s: use another address or device", raw.Local.AddrPort().Addr(), chosen, d.name)
	}
	return nil
}

// readRoute learns the addresses that the kernel has given the ID.
func (id *cmID) readRoute() {
	d, raw := id.dev, ibv.At[ibv.CMID](id.ptr)
	local, remote := raw.Local.AddrPort(), raw.Remote.AddrPort()
	now := d.device.Description()
	number := min(max(int(raw.Port), 1), len(now.Ports))
	gid, zone := provider.GID(raw.GID), now.Interface
	if now.Transport == provider.TransportRoCE {
		gid = local.Addr().As16()
	}
	if !d.iwarp && !slices.Contains(now.Ports[number-1].GIDs, gid) {
		d.device.Refresh() // the address may be newer than its event
	}
	p := &d.device.Description().Ports[number-1]
	if bound := id.route.Local.Addr().Zone(); bound != "" {
		zone = bound
	} else if len(p.Interfaces) > 0 {
		zone = p.Interfaces[0]
	}
	id.route = provider.CMRoute{
		Local:  netip.AddrPortFrom(zoned(local.Addr(), zone), local.Port()),
		Remote: netip.AddrPortFrom(zoned(remote.Addr(), zone), remote.Port()),
		Port:   number, GIDIndex: max(slices.Index(p.GIDs, gid), 0),
	}
}
