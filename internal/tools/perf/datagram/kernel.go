package datagram

import (
	"fmt"
	"net"

	"golang.org/x/net/ipv4"

	"github.com/weft/weft/internal/tools/perf/host"
	"github.com/weft/weft/verbs"
)

const (
	// pathSocket is the kernel's UDP. verbs.PathKernel would mean a kernel's RDMA device.
	pathSocket verbs.Path = "socket"
	readBuffer            = 8 << 20
)

// openSocket gives the end a net.UDPConn at the address of its TCP connection.
func (e *End) openSocket() error {
	local := e.Exchange.Channel.(net.Conn).LocalAddr().(*net.TCPAddr)
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: local.IP, Zone: local.Zone})
	if err != nil {
		return err
	}
	_ = conn.SetReadBuffer(readBuffer) // A small buffer shows as loss.
	host.ForceReadBuffer(conn, readBuffer)
	netif, err := interfaceOf(local.IP)
	if err != nil {
		conn.Close()
		return err
	}
	u := newUDP(conn, conn, pathSocket, local.AddrPort().Addr().Unmap(), netif.MTU, e.Opts.Batch())
	e.Info.Name, e.carrier = netif.Name, u
	if u.batch > 1 {
		e.carrier = &socketBatches{udp: u, batches: ipv4.NewPacketConn(conn)}
	}
	return nil
}

func interfaceOf(ip net.IP) (net.Interface, error) {
	holds := func(n *net.IPNet) bool { return n.IP.Equal(ip) || ip.IsLoopback() && n.Contains(ip) }
	netifs, _ := net.Interfaces() // A failure is reported as their absence.
	for _, netif := range netifs {
		addrs, _ := netif.Addrs()
		for _, a := range addrs {
			if n, ok := a.(*net.IPNet); ok && holds(n) {
				return netif, nil
			}
		}
	}
	return net.Interface{}, fmt.Errorf("no interface has the address %v: choose another with --source_ip", ip)
}

// socketBatches uses sendmmsg and recvmmsg, which are the same for both IP versions.
type socketBatches struct {
	*udp
	batches *ipv4.PacketConn
	out, in []ipv4.Message
}

func (b *socketBatches) connect(peer station, largest int) error {
	err := b.udp.connect(peer, largest)
	for _, buffer := range b.buffers {
		b.out = append(b.out, ipv4.Message{Buffers: make([][]byte, 1), Addr: net.UDPAddrFromAddrPort(b.peer)})
		b.in = append(b.in, ipv4.Message{Buffers: [][]byte{buffer}})
	}
	return err
}

func (b *socketBatches) send(payloads [][]byte) error {
	for i, payload := range payloads {
		b.out[i].Buffers[0] = payload
	}
	for left := b.out[:len(payloads)]; len(left) > 0; {
		n, err := b.batches.WriteBatch(left, 0)
		if err != nil {
			return err
		}
		left = left[n:]
	}
	return nil
}

func (b *socketBatches) receive() ([][]byte, error) {
	n, err := b.batches.ReadBatch(b.in, 0)
	payloads := b.payloads
	for i := range n {
		if from, _ := b.in[i].Addr.(*net.UDPAddr); from.AddrPort() == b.peer {
			payloads = append(payloads, b.buffers[i][:b.in[i].N])
		}
	}
	return payloads, err
}
