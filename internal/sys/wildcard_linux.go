package sys

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// WildcardUDP is a socket on a port of all the addresses of one family. It gets what no socket
// on a single address takes. Its owner makes one call at a time.
type WildcardUDP struct{ *UDP }

// ShareWildcardUDP is ShareUDP for 0.0.0.0 or ::.
func ShareWildcardUDP(local netip.AddrPort) (WildcardUDP, error) {
	u, err := openUDP(local, 0, func(u *UDP) error {
		options := []option{{unix.SOL_SOCKET, unix.SO_REUSEPORT, 1}}
		if u.family == &ipv4 {
			u.set(option{unix.SOL_IP, unix.IP_MULTICAST_ALL, 0})
			options = append(options, option{unix.SOL_IP, unix.IP_PKTINFO, 1})
		} else {
			u.set(option{unix.SOL_IPV6, unix.IPV6_MULTICAST_ALL, 0})
			options = append(options, option{unix.SOL_IPV6, unix.IPV6_V6ONLY, 1},
				option{unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1}, option{unix.SOL_UDP, unix.UDP_NO_CHECK6_RX, 1})
		}
		return u.set(append(options, u.sending...)...)
	})
	return WildcardUDP{u}, err
}

// Scatter gives each datagram to a random one of the first sockets that share the port.
func (w WildcardUDP) Scatter(sockets int) error {
	const random = 0xfffff000 + 56 // This is SKF_AD_OFF + SKF_AD_RANDOM.
	return w.Steer([]Instruction{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: random},
		{Code: unix.BPF_ALU | unix.BPF_MOD | unix.BPF_K, K: uint32(max(sockets, 1))},
		{Code: unix.BPF_RET | unix.BPF_A},
	})
}

// Take reads a datagram into buf, cut short if need be. It reports false if none waits.
func (w WildcardUDP) Take(buf []byte) (d Datagram, to Destination, ok bool) {
	extra := make([]byte, unix.CmsgSpace(unix.SizeofInet6Pktinfo))
	n, extraLen, _, from, err := unix.Recvmsg(int(w.fd), buf, extra, 0)
	if err != nil {
		return d, to, false
	}
	peer := addrPort(from, nil)
	d = Datagram{Envelope: Envelope{Peer: peer.Addr().As16(), Port: peer.Port()}, Data: buf[:n]}
	messages, _ := unix.ParseSocketControlMessage(extra[:extraLen])
	for _, m := range messages {
		switch len(m.Data) {
		case unix.SizeofInet4Pktinfo:
			to.Addr = netip.AddrFrom4([4]byte(m.Data[8:]))
		case unix.SizeofInet6Pktinfo:
			to = Destination{netip.AddrFrom16([16]byte(m.Data)), int(binary.NativeEndian.Uint32(m.Data[16:]))}
		}
	}
	return d, to, true
}

// SendFrom sends a datagram from one of the host's addresses.
func (w WildcardUDP) SendFrom(from Destination, to netip.AddrPort, data []byte) error {
	if w.family == &ipv4 {
		source := unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: from.Addr.As4()})
		return unix.Sendmsg(int(w.fd), data, source, toSockaddr(to, 0), 0)
	}
	info := unix.Inet6Pktinfo{Addr: from.Addr.As16()}
	if from.Addr.IsLinkLocalUnicast() || to.Addr().IsLinkLocalUnicast() {
		info.Ifindex = uint32(from.Ifindex)
	}
	dest := &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port()), ZoneId: info.Ifindex}
	return unix.Sendmsg(int(w.fd), data, unix.PktInfo6(&info), dest, 0)
}

// Destination returns the address that an accepted connection came to.
func (t *TCP) Destination() Destination {
	name, err := unix.Getsockname(t.fd)
	to := Destination{Addr: addrPort(name, err).Addr()}
	if name, ok := name.(*unix.SockaddrInet6); ok {
		to.Ifindex = int(name.ZoneId)
	}
	return to
}
