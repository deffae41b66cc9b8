package cm

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/devices"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

// lookup returns the addresses that "host:port" stands for, IPv4 first. An empty
// host gives ::.
func lookup(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, digits, err := net.SplitHostPort(address)
	port, badPort := strconv.ParseUint(digits, 10, 16)
	if err != nil || badPort != nil {
		return nil, provider.Invalidf("%.80q is not a host and a port, such as 10.0.0.2:7471 or [fd00::2]:7471", address)
	}
	literal, err := netip.ParseAddr(cmp.Or(host, "::"))
	addrs := []netip.Addr{literal}
	if err != nil {
		addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return nil, err
		}
	}
	found := make([]netip.AddrPort, len(addrs))
	for i, a := range addrs {
		found[i] = netip.AddrPortFrom(a.Unmap(), uint16(port))
	}
	slices.SortStableFunc(found, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return found, nil
}

// deviceTowards returns the device that reaches an address, held once.
func (c *config) deviceTowards(remote netip.Addr) (*verbs.Device, error) {
	if c.device != nil {
		return hold(c.device), nil
	}
	name, err := c.choice().Towards(c.local.Addr().Unmap(), remote)
	if err != nil {
		return nil, err
	}
	return open(name)
}

// deviceAt returns the one device that a listener's address covers, held once, or nil
// if it covers them all.
func (c *config) deviceAt(local netip.Addr) (*verbs.Device, error) {
	if c.device != nil {
		return hold(c.device), nil
	}
	name, err := c.choice().At(local)
	if name == "" {
		return nil, err
	}
	return open(name)
}

func (c *config) choice() devices.Choice { return devices.Choose(c.transport, c.ud, heldDevices) }
