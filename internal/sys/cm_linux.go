package sys

import (
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// RouteTo asks the kernel for the source address and the MTU of its route to dest.
// It sends nothing. A kernel that does not tell the MTU, as gVisor, sets no limit.
func RouteTo(dest netip.Addr) (source netip.Addr, mtu int, err error) {
	const anyPort = 9
	family := unix.AF_INET6
	level, option := unix.IPPROTO_IPV6, unix.IPV6_MTU
	var to unix.Sockaddr
	if dest.Is4() {
		family = unix.AF_INET
		level, option = unix.IPPROTO_IP, unix.IP_MTU
		to = &unix.SockaddrInet4{Port: anyPort, Addr: dest.As4()}
	} else {
		to6 := &unix.SockaddrInet6{Port: anyPort, Addr: dest.As16()}
		if zone := dest.Zone(); zone != "" {
			in, err := net.InterfaceByName(zone)
			if err != nil {
				return source, 0, err
			}
			to6.ZoneId = uint32(in.Index)
		}
		to = to6
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|socketFlags, 0)
	if err != nil {
		return source, 0, explain("socket", err)
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, to); err != nil {
		return source, 0, err
	}
	name, err := unix.Getsockname(fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		source = netip.AddrFrom4(name.Addr)
	case *unix.SockaddrInet6:
		source = netip.AddrFrom16(name.Addr)
	default:
		return source, 0, err
	}
	mtu, err = unix.GetsockoptInt(fd, level, option)
	if err == unix.ENOPROTOOPT {
		return source, MaxDatagram, nil
	}
	return source, mtu, err
}
