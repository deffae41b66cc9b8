package perf

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/weft/weft/verbs"
)

// udpConn is what rawnet's connection and the kernel's have in common.
type udpConn interface {
	ReadFromUDPAddrPort([]byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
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
	buffers  [][]byte // a byte too long, so that a datagram that has grown is seen
	payloads [][]byte
}

func udpStation(addr netip.AddrPort, mtu int) station {
	const headers4, headers6 = 20 + 8, 40 + 8
	if addr.Addr().Is4() {
		return station{addr: addr, full: mtu - headers4}
	}
	return station{addr: addr, full: mtu - headers6}
}

func (u *udp) path() verbs.Path { return u.way }
func (u *udp) station() station { return u.own }
func (u *udp) close()           { u.owner.Close() }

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
	_ = u.conn.SetDeadline(time.Time{}) // a broken connection fails its next call too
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
