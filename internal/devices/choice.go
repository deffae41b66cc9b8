package devices

import (
	"cmp"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/soft"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/world"
)

// Choice is what a connection manager's user and WEFT_DEVICE ask of a device.
type Choice struct {
	Transport provider.Transport // or ""
	preferred string             // the device that overrides the route, or ""
	ud        bool
	held      func() []provider.DeviceInfo
}

// Choose lets a transport other than "" overrule WEFT_DEVICE. held describes the devices
// that are open already.
func Choose(transport provider.Transport, ud bool, held func() []provider.DeviceInfo) Choice {
	name := Preferred()
	ch := Choice{Transport: transport, ud: ud, held: held}
	switch {
	case name == "":
	case IsTransport(name):
		ch.Transport = cmp.Or(transport, provider.Transport(name))
	case transport == "":
		if ch.preferred = name; named(soft.List, name).Transport == provider.TransportIWARP {
			ch.Transport = provider.TransportIWARP // for an address that the device lacks
		}
	case cmp.Or(named(allDevices, name).Transport, transport) == transport:
		ch.preferred = name
	}
	return ch
}

func allDevices() ([]provider.DeviceInfo, error) { return List(false) }

// named gives the zero value for a device that is not listed. Opening it says why.
func named(list func() ([]provider.DeviceInfo, error), name string) provider.DeviceInfo {
	all, _ := list()
	if i := slices.IndexFunc(all, func(d provider.DeviceInfo) bool { return d.Name == name }); i >= 0 {
		return all[i]
	}
	return provider.DeviceInfo{}
}

// Software returns the transport of the software devices that suit. iWARP must be asked
// for, since both ends must have it, and it is the slower on one host.
func (ch Choice) Software() provider.Transport { return cmp.Or(ch.Transport, provider.TransportRoCE) }

// Suits reports whether a device may be chosen.
func (ch Choice) Suits(d provider.DeviceInfo) bool {
	if d.Kernel && ch.Transport == "" {
		return !ch.ud || d.Transport != provider.TransportIWARP
	}
	return d.Transport == ch.Software()
}

// Towards names the device that reaches an address from a source, which may be unset.
func (ch Choice) Towards(source, remote netip.Addr) (string, error) {
	if !sys.Supported {
		return "", world.ErrSystem
	}
	if !source.IsValid() || source.IsUnspecified() {
		if ch.preferred != "" {
			return ch.preferred, nil
		}
		var err error
		if source, err = SourceTowards(remote); err != nil {
			return "", err
		}
	}
	return ch.deviceWith(source)
}

// SourceTowards returns the source address of the kernel's route.
func SourceTowards(remote netip.Addr) (netip.Addr, error) {
	if remote.IsUnspecified() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	source, _, err := sys.RouteTo(remote)
	if err != nil {
		return source, provider.Errorf(provider.ErrUnreachable, "there is no route to %v (%v): check `ip route`, and give a link-local address its %%interface", remote, err)
	}
	return source.WithZone(remote.Zone()), nil
}

// At names the one device that a listener's address covers, or gives "" if it covers
// all that suit.
func (ch Choice) At(local netip.Addr) (string, error) {
	if local.IsUnspecified() {
		return ch.preferred, nil
	}
	return ch.deviceWith(local)
}

// HasAddress reports whether a software device has an address, whose zone may name an interface.
func HasAddress(d provider.DeviceInfo, addr netip.Addr) bool {
	return slices.Contains(d.Ports[0].GIDs, addr.As16()) && cmp.Or(addr.Zone(), d.Interface) == d.Interface
}

// deviceWith names a device that has an address: the preferred one, or else a kernel device.
func (ch Choice) deviceWith(addr netip.Addr) (string, error) {
	inKernel := func(d provider.DeviceInfo) bool {
		return d.Kernel && ch.Suits(d) && slices.ContainsFunc(kernelAddresses(&d), func(a netip.Addr) bool {
			return a == addr || a.WithZone("") == addr
		})
	}
	inSoftware := func(d provider.DeviceInfo) bool {
		return !d.Kernel && ch.Suits(d) && HasAddress(d, addr)
	}
	inPreferred := func(d provider.DeviceInfo) bool {
		return d.Name == ch.preferred && (inKernel(d) || inSoftware(d))
	}
	// Listing kernel devices opens each, so it is avoided where it can be.
	list := ch.held()
	var err error
	if addr.IsLoopback() {
		list, err = soft.List()
	} else if ch.preferred != "" || !slices.ContainsFunc(list, inKernel) {
		list, err = allDevices()
	}
	if err != nil {
		return "", err
	}
	for _, has := range []func(provider.DeviceInfo) bool{inPreferred, inKernel, inSoftware} {
		if i := slices.IndexFunc(list, has); i >= 0 {
			return list[i].Name, nil
		}
	}
	return "", provider.Errorf(syscall.EADDRNOTAVAIL, "no %s device has the address %v: `weft devices` lists theirs", cmp.Or(ch.Transport, "RDMA"), addr)
}
