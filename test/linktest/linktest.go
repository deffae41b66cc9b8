// Package linktest has what the tests of a link's wrappers share.
package linktest

import (
	"net/netip"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/wire/ib"
)

// Script is a network of one socket, which receives what a test says.
type Script struct {
	link.Socket
	Waiting *link.Burst
	Sent    int
}

func (s *Script) Open(link.Address, func()) (link.Socket, error) { return s, nil }
func (s *Script) Send(*link.Burst) error                         { s.Sent++; return nil }
func (s *Script) Watch(bool)                                     {}
func (s *Script) Stats() link.Stats                              { return link.Stats{} }
func (s *Script) Close()                                         {}

func (s *Script) Receive(deliver func(*link.Burst)) bool {
	b := s.Waiting
	s.Waiting = nil
	if b != nil {
		deliver(b)
	}
	return b != nil
}

// NumberedBurst returns sealed packets whose PSNs and IDs count up. The last is short.
func NumberedBurst(source, dest string, packets, payload int) *link.Burst {
	b := &link.Burst{TrafficClass: link.ECNCapable, HopLimit: 9, Segment: ib.SendOnly.PacketSize(payload)}
	b.Flow = ib.Flow{Source: netip.MustParseAddr(source).As16(), Dest: netip.MustParseAddr(dest).As16(), SourcePort: ib.UDPPort}
	for i := range packets {
		if i == packets-1 {
			payload /= 2
		}
		p := ib.Packet{Opcode: ib.SendOnly, PKey: ib.DefaultPKey, DestQPN: 17, PSN: ib.PSN(i)}
		packet := make([]byte, p.Opcode.PacketSize(payload))
		p.Put(packet, payload)
		b.Seal(packet, ib.ID(i))
		b.Data = append(b.Data, packet...)
	}
	return b
}
