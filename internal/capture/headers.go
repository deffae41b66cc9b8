package capture

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/wire/ether"
	"github.com/weft/weft/internal/wire/ib"
)

// pcapHeader returns the start of a file of Ethernet frames, timed in nanoseconds.
func pcapHeader() (header []byte) {
	const magic, version, snapLength, ethernet = 0xa1b23c4d, 4<<16 | 2, 1 << 18, 1
	for _, word := range []uint32{magic, version, 0, 0, snapLength, ethernet} {
		header = binary.LittleEndian.AppendUint32(header, word)
	}
	return header
}

// appendRecord appends a packet of a burst, with the headers that a socket hides.
func appendRecord(to []byte, now time.Time, b *link.Burst, packet []byte, id ib.ID) []byte {
	const udpSize, udp = 8, 17
	big, length := binary.BigEndian, uint16(udpSize+len(packet))
	to = appendHeaders(to, now, b, udp, length, id)
	start := len(to)
	to = big.AppendUint16(big.AppendUint16(big.AppendUint16(to, b.SourcePort), ib.UDPPort), length)
	to = append(append(to, 0, 0), packet...)
	if !b.IsIPv4() {
		// IPv6 demands a checksum, which also covers the addresses, and is never zero.
		big.PutUint16(to[start+6:], ether.Sum(0).AddWord(udp).AddWord(length).Add(to[start-2*len(b.Dest):]).NonZero())
	}
	return to
}

// appendHeaders starts a record, up to an IP payload of some length. The addresses come last.
func appendHeaders(to []byte, now time.Time, b *link.Burst, protocol uint8, length uint16, id ib.ID) []byte {
	const ipv4Size, dontFragment, usualHopLimit = 20, 0x40, 64
	big, little := binary.BigEndian, binary.LittleEndian
	hops := cmp.Or(b.HopLimit, usualHopLimit)
	to = appendRecordHeader(to, now, 0)
	start := len(to)
	to = appendMAC(appendMAC(to, b.Dest), b.Source)
	if b.IsIPv4() {
		to = big.AppendUint16(to, 0x0800)
		ip := len(to)
		to = big.AppendUint16(big.AppendUint16(append(to, 0x45, b.TrafficClass), ipv4Size+length), uint16(id))
		to = append(append(append(to, dontFragment, 0, hops, protocol, 0, 0), b.Source[12:]...), b.Dest[12:]...)
		big.PutUint16(to[ip+10:], ether.Sum(0).Add(to[ip:]).Checksum())
	} else {
		to = big.AppendUint32(big.AppendUint16(to, 0x86dd), 6<<28|uint32(b.TrafficClass)<<20)
		to = append(append(append(big.AppendUint16(to, length), protocol, hops), b.Source[:]...), b.Dest[:]...)
	}
	size := uint32(len(to)-start) + uint32(length)
	little.PutUint32(to[start-8:], size)
	little.PutUint32(to[start-4:], size)
	return to
}

func appendRecordHeader(to []byte, now time.Time, size int) []byte {
	for _, word := range [...]uint32{uint32(now.Unix()), uint32(now.Nanosecond()), uint32(size), uint32(size)} {
		to = binary.LittleEndian.AppendUint32(to, word)
	}
	return to
}

// appendMAC appends a group's Ethernet address, or makes one up for a host.
func appendMAC(to []byte, a link.Address) []byte {
	if ip := netip.AddrFrom16(a).Unmap(); ip.IsMulticast() {
		mac := ether.GroupMAC(ip)
		return append(to, mac[:]...)
	}
	return append(append(to, 0x02, 0), a[12:]...)
}
