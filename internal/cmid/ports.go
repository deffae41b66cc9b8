package cmid

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/provider"
)

const (
	// DeviceTries bounds the search for a port that is free on one device.
	DeviceTries = 256
	// HostTries bounds the search for one that is free on every device.
	HostTries = 16
	// MaxBacklog is the largest that Listen takes.
	MaxBacklog = 1 << 16
)

// FindPort calls bind. If the wanted port is 0, it does so again while the one that bind chose is in use.
func FindPort(wanted uint16, tries int, bind func() error) error {
	for try := 1; ; try++ {
		err := bind()
		if wanted != 0 || !errors.Is(err, syscall.EADDRINUSE) || try == tries {
			return err
		}
	}
}

// DrawPort draws a port from the range that Linux uses for free ones.
func DrawPort(random func() uint32) uint16 {
	const first, count = 32768, 61000 - 32768
	return uint16(first + random()%count)
}

// CheckBacklog checks the argument of Listen.
func CheckBacklog(backlog int) error { return provider.InRange("the backlog", backlog, 1, MaxBacklog) }

// Covered reduces addrs to those that a local address stands for: 0.0.0.0 for the IPv4 ones, and :: for all.
func Covered(addrs []netip.Addr, local netip.Addr) []netip.Addr {
	return slices.DeleteFunc(addrs, func(a netip.Addr) bool {
		if local.IsUnspecified() {
			return local.Is4() && !a.Is4()
		}
		return a != local
	})
}

// Zoned gives an address an interface if it means nothing without one, and otherwise none.
func Zoned(addr netip.Addr, netif string) netip.Addr {
	if addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast() {
		return addr.WithZone(netif)
	}
	return addr.WithZone("")
}
