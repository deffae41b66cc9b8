package devices

import (
	"slices"
	"strings"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/soft"
)

// Offered describes the software devices that C programs see, the best first. Such programs take the first
// device, the one with the lowest name, or all at once, so unless EnvDevice asks, none is listed that
// cannot reach what the others can.
func Offered() ([]provider.DeviceInfo, error) {
	all, err := soft.List()
	if err != nil {
		return nil, err
	}
	var offered []provider.DeviceInfo
	for _, name := range wantedOrRoCE() {
		chosen, err := choose(all, name)
		if err != nil {
			return nil, err
		}
		for _, d := range chosen {
			if index(offered, d.Name) < 0 {
				offered = append(offered, d)
			}
		}
	}
	return offered, nil
}

func wantedOrRoCE() []string {
	if wanted := Wanted(); len(wanted) > 0 {
		return wanted
	}
	return []string{string(provider.TransportRoCE)}
}

// WantedTransports returns the transports of which Offered chooses the devices itself.
func WantedTransports() []provider.Transport {
	wanted := wantedOrRoCE()
	return slices.DeleteFunc([]provider.Transport{provider.TransportRoCE, provider.TransportIWARP}, func(t provider.Transport) bool {
		return !slices.Contains(wanted, string(t))
	})
}

// Loopbacks describes a transport's loopback devices that are up.
func Loopbacks(transport provider.Transport) []provider.DeviceInfo {
	all, _ := soft.List() // Offered says what is wrong
	return working(slices.DeleteFunc(all, func(d provider.DeviceInfo) bool { return !IsLoopback(d) }), transport)
}

// choose returns the devices that an entry of EnvDevice stands for.
func choose(all []provider.DeviceInfo, name string) ([]provider.DeviceInfo, error) {
	switch transport := provider.Transport(name); {
	case name == All:
		return all, nil
	case transport == provider.TransportRoCE || transport == provider.TransportIWARP:
		return working(all, transport), nil
	case index(all, name) >= 0:
		return all[index(all, name):][:1], nil
	}
	if bare, ok := soft.Unlisted(name); ok {
		return []provider.DeviceInfo{bare}, nil
	}
	return nil, provider.Errorf(provider.ErrNoDevice, "there is no device %q (from %s): choose from %s", name, EnvDevice,
		strings.Join(append(Names(all), string(provider.TransportRoCE), string(provider.TransportIWARP), All), ", "))
}

// working returns a transport's devices that are up: the loopback one only if there is no other.
func working(all []provider.DeviceInfo, transport provider.Transport) []provider.DeviceInfo {
	up := slices.DeleteFunc(slices.Clone(all), func(d provider.DeviceInfo) bool {
		return d.Transport != transport || !d.Ports[0].Active
	})
	if others := slices.DeleteFunc(slices.Clone(up), IsLoopback); len(others) > 0 {
		return others
	}
	return up
}

// IsLoopback reports whether a software device has a loopback address.
func IsLoopback(d provider.DeviceInfo) bool {
	return slices.ContainsFunc(d.Ports[0].GIDs, provider.GID.IsLoopback)
}

// WithLoopback gives a software device the host's loopback addresses too, after a gap of empty GIDs.
func WithLoopback(d provider.DeviceInfo, gap int) provider.DeviceInfo {
	port := d.Ports[0]
	port.GIDs = append(slices.Clone(port.GIDs), make([]provider.GID, gap)...)
	all, _ := soft.List() // opening the device will say what is wrong
	if i := slices.IndexFunc(all, IsLoopback); i >= 0 {
		for _, g := range all[i].Ports[0].GIDs {
			if g.IsLoopback() {
				port.GIDs = append(port.GIDs, g)
			}
		}
	}
	d.Ports = []provider.PortInfo{port}
	return d
}
