package sys

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// Knock sends one datagram, and reports whether ICMP says that its port is closed before ctx
// ends. build is given the source port. The socket is the call's own, since such an error would
// fail the next send of one that serves other peers.
func Knock(ctx context.Context, from netip.Addr, to netip.AddrPort, build func(port uint16) []byte) bool {
	family := familyOf(from)
	options := append([]option{{family.level, family.receiveErrors, 1}}, family.sending...)
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			for _, o := range options {
				unix.SetsockoptInt(int(fd), o.level, o.name, o.value) // Without them no error comes.
			}
		})
	}}
	socket, err := config.ListenPacket(ctx, "udp", netip.AddrPortFrom(from, 0).String())
	if err != nil {
		return false
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	port := socket.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	if _, err := socket.WriteTo(build(port), net.UDPAddrFromAddrPort(to)); err != nil {
		return false
	}
	_, _, err = socket.ReadFrom(make([]byte, 1))
	return errors.Is(err, syscall.ECONNREFUSED)
}
