package sys

import (
	"errors"
	"math"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Supported says whether this system can open devices.
const Supported = true

// WatchInterfaces returns a socket that gets a message whenever a link or an
// address changes. Where its groups cannot be joined, as in gVisor, the socket stays
// silent, and a new address is found when it is first used.
func WatchInterfaces() (FD, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|socketFlags, unix.NETLINK_ROUTE)
	if err != nil {
		return NoFD, explain("netlink socket", err)
	}
	groups := uint32(unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR)
	err = unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups})
	if err != nil && !errors.Is(err, os.ErrPermission) && !errors.Is(err, errors.ErrUnsupported) {
		unix.Close(fd)
		return NoFD, explain("binding a netlink socket", err)
	}
	return FD(fd), nil
}

// DefaultInterface names the interface of the best default route, or gives "".
func DefaultInterface() string {
	if name := bestDefault("/proc/net/route", 0, 7, 6, 10); name != "" {
		return name
	}
	return bestDefault("/proc/net/ipv6_route", 9, 1, 5, 16)
}

// bestDefault reads a routing table, given the columns of its interface, prefix
// and metric, and the metric's base.
func bestDefault(table string, name, prefix, metric, base int) string {
	text, _ := os.ReadFile(table)
	best, lowest := "", uint64(math.MaxUint32) // This is the metric of IPv6's rejecting route.
	for line := range strings.Lines(string(text)) {
		f := strings.Fields(line)
		if len(f) < 10 || strings.Trim(f[prefix], "0") != "" {
			continue
		}
		if m, err := strconv.ParseUint(f[metric], base, 32); err == nil && m < lowest {
			best, lowest = f[name], m
		}
	}
	return best
}

// RouteTo asks the kernel for the source address and the MTU of its route to dest.
// It sends nothing. A kernel that does not tell the MTU, as gVisor, sets no limit.
func RouteTo(dest netip.Addr) (source netip.Addr, mtu int, err error) {
	const anyPort = 9
	ifindex, err := ZoneIndex(dest)
	if err != nil {
		return source, 0, err
	}
	family := familyOf(dest)
	fd, err := unix.Socket(family.domain, unix.SOCK_DGRAM|socketFlags, 0)
	if err != nil {
		return source, 0, explain("socket", err)
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, toSockaddr(netip.AddrPortFrom(dest, anyPort), ifindex)); err != nil {
		return source, 0, err
	}
	name, err := unix.Getsockname(fd)
	if err != nil {
		return source, 0, err
	}
	source = addrPort(name, nil).Addr()
	mtu, err = unix.GetsockoptInt(fd, family.level, family.pathMTU)
	if err == unix.ENOPROTOOPT {
		return source, MaxDatagram, nil
	}
	return source, mtu, err
}
