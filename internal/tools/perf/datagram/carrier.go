package datagram

import (
	"context"
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// A carrier moves datagrams between the ends, and may lose them: a raw packet QP, rawnet, or a
// socket of the kernel's.
type carrier interface {
	path() verbs.Path
	station() station
	// connect prepares for the peer's messages, of up to that size.
	connect(peer station, largest int) error
	// watch makes send and receive fail once ctx ends, until release is called.
	watch(ctx context.Context) (release func())
	// send takes up to -l payloads.
	send(payloads [][]byte) error
	// receive waits, and lends up to -l payloads until its next call. It may lend none.
	receive() ([][]byte, error)
	close()
}

// station is what an end tells its peer of its carrier.
type station struct {
	mac  [6]byte        // A raw test sets this.
	addr netip.AddrPort // A UDP test sets this.
	full int            // A message of this size fills the MTU.
}

func (s station) String() string {
	if s.addr.Port() == 0 {
		return net.HardwareAddr(s.mac[:]).String()
	}
	return s.addr.String()
}

const stationSize = 6 + 16 + 2 + 2

func (s station) message() []byte {
	addr := s.addr.Addr().As16()
	msg := binary.BigEndian.AppendUint16(append(s.mac[:], addr[:]...), s.addr.Port())
	return binary.BigEndian.AppendUint16(msg, uint16(min(s.full, spec.LargestDatagram)))
}

func parseStation(msg []byte) (station, error) {
	be := binary.BigEndian
	if len(msg) != stationSize || be.Uint16(msg[24:]) < spec.UsualFrame {
		return station{}, perftest.OutOfStep("its address", msg)
	}
	addr := netip.AddrFrom16([16]byte(msg[6:])).Unmap()
	return station{[6]byte(msg), netip.AddrPortFrom(addr, be.Uint16(msg[22:])), int(be.Uint16(msg[24:]))}, nil
}
