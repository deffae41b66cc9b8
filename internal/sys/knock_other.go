//go:build !linux

package sys

import (
	"context"
	"net/netip"
)

func Knock(context.Context, netip.Addr, netip.AddrPort, func(uint16) []byte) bool { return false }
