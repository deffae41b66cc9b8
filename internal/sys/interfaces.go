package sys

import (
	"net"
	"net/netip"
)

// AddressesOf returns an interface's addresses, without zones. One that has gone has none.
func AddressesOf(name string) (addrs []netip.Addr) {
	in, err := net.InterfaceByName(name)
	if err != nil {
		return nil
	}
	found, _ := in.Addrs()
	for _, a := range found {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}

// ZoneIndex returns the index of the interface that an address's zone names, or 0 if it has no zone.
func ZoneIndex(addr netip.Addr) (int, error) {
	if addr.Zone() == "" {
		return 0, nil
	}
	in, err := net.InterfaceByName(addr.Zone())
	if err != nil {
		return 0, err
	}
	return in.Index, nil
}
