package datagram

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/rawnet"
	"github.com/weft/weft/verbs"
)

// udpConn is what rawnet's connection and the kernel's have in common.
type udpConn interface {
	ReadFromUDPAddrPort([]byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
	LocalAddr() net.Addr
	SetDeadline(time.Time) error
}

// udp carries one datagram in each call. The carriers of batches build on it.
type udp struct {
	conn  udpConn
	owner io.Closer
	way   verbs.Path
	own   station
	batch int

	peer     netip.AddrPort
	buffers  [][]byte // Each is a byte too long, so that a datagram that has grown is seen.
	payloads [][]byte
}

// newUDP wraps a connection at the address ip, on an interface of that MTU.
func newUDP(conn udpConn, owner io.Closer, way verbs.Path, ip netip.Addr, mtu, batch int) *udp {
	headers := 40 + 8
	if ip.Is4() {
		headers = 20 + 8
	}
	addr := netip.AddrPortFrom(ip, uint16(conn.LocalAddr().(*net.UDPAddr).Port))
	return &udp{conn: conn, owner: owner, way: way, own: station{addr: addr, full: mtu - headers}, batch: batch}
}

func (u *udp) path() verbs.Path { return u.way }

func (u *udp) station() station { return u.own }

func (u *udp) close() { u.owner.Close() }

func (u *udp) connect(peer station, largest int) error {
	own, theirs := u.own.addr.Addr(), peer.addr.Addr()
	if own.Is4() != theirs.Is4() {
		return fmt.Errorf("this end is at %v, and its peer at %v: give both an --address of one IP version", own, theirs)
	}
	u.peer = netip.AddrPortFrom(theirs.WithZone(own.Zone()), peer.addr.Port())
	for range u.batch {
		u.buffers = append(u.buffers, make([]byte, largest+1))
	}
	u.payloads = make([][]byte, 0, u.batch)
	return nil
}

func (u *udp) watch(ctx context.Context) func() {
	_ = u.conn.SetDeadline(time.Time{}) // A broken connection fails its next call too.
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = u.conn.SetDeadline(time.Unix(1, 0))
	})
	return func() {
		if !stop() {
			<-interrupted
		}
	}
}

func (u *udp) send(payloads [][]byte) error {
	_, err := u.conn.WriteToUDPAddrPort(payloads[0], u.peer)
	return err
}

func (u *udp) receive() ([][]byte, error) {
	n, from, err := u.conn.ReadFromUDPAddrPort(u.buffers[0])
	if err != nil || from != u.peer {
		return nil, err
	}
	return append(u.payloads, u.buffers[0][:n]), nil
}

func openRawnet(dev *verbs.Device, o *spec.Options) (carrier, error) {
	config := rawnet.Config{Addrs: []netip.Prefix{o.Address}, Port: o.DevicePort}
	if o.Gateway.IsValid() {
		config.Gateways = []netip.Addr{o.Gateway}
	}
	endpoint, err := rawnet.Open(dev, config)
	if err != nil {
		return nil, err
	}
	conn, err := endpoint.ListenUDP(netip.AddrPortFrom(o.Address.Addr(), 0))
	if err != nil {
		endpoint.Close()
		return nil, err
	}
	u := newUDP(conn, endpoint, endpoint.Path(), o.Address.Addr(), endpoint.MTU(), o.Batch())
	if u.batch == 1 {
		return u, nil
	}
	return &rawnetBatches{u, conn, make([]rawnet.Message, u.batch), make([]rawnet.Message, u.batch)}, nil
}

type rawnetBatches struct {
	*udp
	batches *rawnet.UDPConn
	out, in []rawnet.Message
}

func (b *rawnetBatches) connect(peer station, largest int) error {
	err := b.udp.connect(peer, largest)
	for i, buffer := range b.buffers {
		b.out[i].Addr, b.in[i].Data = b.peer, buffer
	}
	return err
}

func (b *rawnetBatches) send(payloads [][]byte) error {
	for i, payload := range payloads {
		b.out[i].Data = payload
	}
	_, err := b.batches.WriteBatch(b.out[:len(payloads)])
	return err
}

func (b *rawnetBatches) receive() ([][]byte, error) {
	n, err := b.batches.ReadBatch(b.in)
	payloads := b.payloads
	for i := range n {
		if m := &b.in[i]; m.Addr == b.peer {
			payloads = append(payloads, m.Data)
		}
	}
	return payloads, err
}
