//go:build dropin_core

package main

import (
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/devices"
	"github.com/weft/weft/internal/provider"
)

// candidates returns the offered devices that an ID may use. They are of the first one's transport,
// since a RoCE and an iWARP device have the same addresses.
func (id *cmID) candidates() ([]provider.DeviceInfo, error) {
	list, err := offered()
	if err != nil {
		return nil, err
	}
	if len(list) == 0 {
		return nil, provider.Errorf(provider.ErrNoDevice, "no network interface is up, with an address: bring one up, such as lo")
	}
	transport := list[0].Transport
	hasRoCE := slices.ContainsFunc(list, func(d provider.DeviceInfo) bool { return d.Transport == provider.TransportRoCE })
	if id.datagram() && hasRoCE {
		transport = provider.TransportRoCE
	}
	return slices.DeleteFunc(list, func(d provider.DeviceInfo) bool { return d.Transport != transport }), nil
}

// holder returns the index of the device that has an address, or -1.
func holder(list []provider.DeviceInfo, addr netip.Addr) int {
	return slices.IndexFunc(list, func(d provider.DeviceInfo) bool {
		if addr.IsLoopback() && listed(d.Name).takesLoopback {
			return true
		}
		return devices.HasAddress(d, addr)
	})
}

// covered names the devices that a local address stands for.
func (id *cmID) covered(local netip.Addr) ([]string, error) {
	list, err := id.candidates()
	if err != nil {
		return nil, err
	}
	if local.IsUnspecified() {
		return devices.Names(list), nil
	}
	i := holder(list, local)
	if i < 0 {
		return nil, provider.Errorf(syscall.EADDRNOTAVAIL, "none of the devices %v has the address %v: see `weft devices`, and %s", devices.Names(list), local, devices.EnvDevice)
	}
	return []string{list[i].Name}, nil
}

// towards names the device of the route to an address, or the first if that one is not offered.
func (id *cmID) towards(remote netip.Addr) (string, error) {
	list, err := id.candidates()
	if err != nil {
		return "", err
	}
	source, err := devices.SourceTowards(remote)
	if err != nil && !remote.IsMulticast() { // A group is joined on the device, whatever the route.
		return "", err
	}
	return list[max(holder(list, source), 0)].Name, nil
}
