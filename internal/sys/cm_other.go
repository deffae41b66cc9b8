//go:build !linux

package sys

import (
	"errors"
	"net/netip"
)

// RouteTo is described in its Linux file.
func RouteTo(netip.Addr) (netip.Addr, int, error) { return netip.Addr{}, 0, errors.ErrUnsupported }

// InterfaceAddresses is described in its Linux file.
func InterfaceAddresses() (map[int][]netip.Addr, error) { return nil, errors.ErrUnsupported }
