package rdmanet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/weft/weft/verbs"
)

// numeric gives an address the port that package net would: a service's, or 0 for none.
func numeric(ctx context.Context, address string) (string, error) {
	if address == "" {
		return ":0", nil
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return address, fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return address, fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	}
	return net.JoinHostPort(host, strconv.Itoa(port)), nil
}

// literal returns an address for an error, or nil if it has a name in it.
func literal(address string) net.Addr {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil
	}
	return net.TCPAddrFromAddrPort(parsed)
}
