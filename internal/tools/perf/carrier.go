package perf

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"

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
	mac  [6]byte        // raw
	addr netip.AddrPort // UDP
	full int            // the size of a message that fills the MTU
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
	return binary.BigEndian.AppendUint16(msg, uint16(min(s.full, largestDatagram)))
}

func parseStation(msg []byte) (station, error) {
	be := binary.BigEndian
	if len(msg) != stationSize || be.Uint16(msg[24:]) < usualFrame {
		return station{}, outOfStep("its address", msg)
	}
	addr := netip.AddrFrom16([16]byte(msg[6:])).Unmap()
	return station{[6]byte(msg), netip.AddrPortFrom(addr, be.Uint16(msg[22:])), int(be.Uint16(msg[24:]))}, nil
}

// openCarrier leaves the kernel's socket for later, as that takes the link's address.
func (e *end) openCarrier() (err error) {
	e.mtu = 1024 // hello trades one, which these tests do not use
	if e.opts.Kernel {
		return nil
	}
	if e.dev, err = verbs.Open(e.opts.Device); err != nil {
		return err
	}
	if err = e.openOnDevice(); err != nil {
		e.dev.Close()
	}
	return err
}

func (e *end) openOnDevice() error {
	port, err := e.ethernetPort()
	switch {
	case err != nil:
	case e.opts.Test.Verb == Raw:
		e.carrier, err = openFrames(e.dev, port, e.opts)
	default:
		e.carrier, err = openRawnet(e.dev, e.opts)
	}
	return err
}

func (e *end) ethernetPort() (port verbs.PortInfo, err error) {
	info, err := e.dev.Info()
	if err != nil {
		return port, err
	}
	if err := e.opts.checkPort(info); err != nil {
		return port, err
	}
	e.device, port = info.Name, info.Ports[e.opts.DevicePort-1]
	if !info.Features.Has(verbs.FeatureRaw) || port.LinkMTU == 0 {
		return port, fmt.Errorf("%s has no raw packets: choose the roce_ device of an Ethernet interface with -d, or use --local", info.Name)
	}
	return port, nil
}
