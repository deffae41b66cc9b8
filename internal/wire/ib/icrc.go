package ib

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/weft/weft/internal/shared"
)

// Flow holds the fields of the IP and UDP headers that the invariant CRC covers,
// but for IPv4's identification. The destination port is UDPPort. IPv4 addresses
// are mapped into IPv6.
type Flow struct {
	Source, Dest [16]byte
	SourcePort   uint16
}

// ID is the identification field of an IPv4 header. IPv6 has none, and ignores it.
type ID uint16

const (
	udpSize = 8
	// afterID is how many bytes lie between the start of the identification and the BTH.
	afterID = ipv4Size - 4 + udpSize
	// maxPacket is the longest UDP payload.
	maxPacket = math.MaxUint16 - udpSize
)

var little = binary.LittleEndian

// The CRC after the bytes that never vary: the ones that stand for InfiniBand's
// local route header, and in IPv6 the version with its masked neighbours.
var (
	startIPv4 = remainder(math.MaxUint32).word(math.MaxUint64)
	startIPv6 = startIPv4.halfWord(0xffffff6f)
)

// IsIPv4 reports whether the flow's packets have an IPv4 header.
func (f *Flow) IsIPv4() bool {
	return little.Uint64(f.Dest[:]) == 0 && little.Uint32(f.Dest[8:]) == 0xffff0000
}

// Seal writes the invariant CRC into the last bytes of packet, a UDP payload that
// will be sent with "don't fragment" and the identification id.
func (f *Flow) Seal(packet []byte, id ID) {
	end := len(packet) - ICRCSize
	little.PutUint32(packet[end:], ^uint32(f.headers(packet, id).update(packet[BTHSize:end])))
}

// SealCopy copies payload to packet[at:] and seals the packet, whose headers and
// padding are already written. The payload may be a program's memory: it is read
// unseen by the race detector, a fault in it can be recovered, and if it changes
// meanwhile, the CRC is that of the bytes that were copied.
func (f *Flow) SealCopy(packet []byte, at int, payload []byte, id ID) {
	end := len(packet) - ICRCSize
	room := packet[:end:end][at : at+len(payload)]
	r, done := f.headers(packet, id).words(packet[BTHSize:at]).copyBulk(room, payload)
	if done < len(payload) {
		shared.Move(room[done:], payload[done:])
	}
	little.PutUint32(packet[end:], ^uint32(r.update(packet[at+done:end])))
}

// Check reports whether the invariant CRC of a received packet is right. A socket
// does not show the identification, so Check tries expected, and then finds any
// other that explains the CRC, which it returns. That takes a few nanoseconds, and
// leaves IPv4's CRC with the strength of 16 bits.
func (f *Flow) Check(packet []byte, expected ID) (ID, bool) {
	if len(packet) < BTHSize+ICRCSize || len(packet) > maxPacket {
		return 0, false
	}
	end := len(packet) - ICRCSize
	difference := f.headers(packet, expected).update(packet[BTHSize:end]) ^ remainder(^little.Uint32(packet[end:]))
	if difference == 0 || !f.IsIPv4() {
		return expected, difference == 0
	}
	// The CRC is linear: taken back to where the identification stands, the
	// difference is the change to the next four bytes that would cause it.
	change := difference.rewind(afterID + end)
	if change > math.MaxUint16 {
		return expected, false
	}
	return expected ^ ID(bits.ReverseBytes16(uint16(change))), true
}

// headers returns the CRC of the IP and UDP headers and the BTH, with ones in the
// fields that a router may change (annex A17.3.3). It builds them as little-endian
// words, since bytes in memory would be slower to store than to sum.
func (f *Flow) headers(packet []byte, id ID) remainder {
	field := func(v uint16) uint64 { return uint64(bits.ReverseBytes16(v)) }
	half := func(b []byte) uint64 { return uint64(little.Uint32(b)) }
	length := uint16(udpSize + len(packet))
	var r remainder
	if f.IsIPv4() {
		r = startIPv4.word(0xff45 | field(ipv4Size+length)<<16 | field(uint16(id))<<32 | field(dontFragment)<<48)
		r = r.word(0xffff00ff | protocolUDP<<8 | half(f.Source[12:])<<32)
	} else {
		r = startIPv6.word(field(length) | protocolUDP<<16 | 0xff<<24 | half(f.Source[:])<<32)
		r = r.word(little.Uint64(f.Source[4:]))
		r = r.word(half(f.Source[12:]) | half(f.Dest[:])<<32)
		r = r.word(little.Uint64(f.Dest[4:]))
	}
	r = r.word(half(f.Dest[12:]) | field(f.SourcePort)<<32 | field(UDPPort)<<48)
	r = r.word(field(length) | 0xffff<<16 | half(packet)<<32)
	return r.word(little.Uint64(packet[4:]) | 0xff)
}
