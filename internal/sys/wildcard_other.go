//go:build !linux

package sys

import (
	"errors"
	"net/netip"
)

// Each name below is described in its Linux file.

type WildcardUDP struct{ *UDP }

type Destination struct {
	Addr    netip.Addr
	Ifindex int
}

func ShareWildcardUDP(netip.AddrPort) (WildcardUDP, error) {
	return WildcardUDP{}, errors.ErrUnsupported
}

func (WildcardUDP) Scatter(int) error                                  { return errors.ErrUnsupported }
func (WildcardUDP) Take([]byte) (d Datagram, to Destination, ok bool)  { return d, to, false }
func (WildcardUDP) SendFrom(Destination, netip.AddrPort, []byte) error { return errors.ErrUnsupported }

func (*TCP) Destination() Destination { return Destination{} }
