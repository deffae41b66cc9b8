package ethernet

import (
	"encoding/binary"

	"github.com/weft/weft/internal/wire/ether"
)

// A virtual link hands over frames with the sender's offloads undone. This file does the
// work that the sender's NIC would have.

var big = binary.BigEndian

// The places of the checksums.
const (
	udpSumAt = 6
	tcpSumAt = 16
)

// transport parses a frame of TCP or UDP, and returns the place of its checksum.
func transport(p *ether.Packet, frame []byte) (sumAt int, ok bool) {
	t, ip, _ := ether.Split(frame)
	isIP := t == ether.TypeIPv4 || t == ether.TypeIPv6
	if !isIP || p.Parse(ip) != nil || p.Fragment.Partial() {
		return 0, false
	}
	if p.Protocol == ether.TCP {
		return tcpSumAt, len(p.Payload) >= ether.TCPSize
	}
	return udpSumAt, p.Protocol == ether.UDP && len(p.Payload) >= ether.UDPSize
}

// finishChecksum completes a checksum that covers only the pseudo-header. A finished one
// that happens to look so comes out as it was.
func finishChecksum(frame []byte) {
	var p ether.Packet
	if at, ok := transport(&p, frame); ok && big.Uint16(p.Payload[at:]) == ^p.Pseudo(len(p.Payload)).Checksum() {
		seal(&p.Header, p.Payload, at)
	}
}

func seal(h *ether.Header, payload []byte, sumAt int) {
	big.PutUint16(payload[sumAt:], 0)
	sum := h.Pseudo(len(payload)).Add(payload)
	big.PutUint16(payload[sumAt:], sum.Checksum())
	if h.Protocol == ether.UDP {
		big.PutUint16(payload[sumAt:], sum.NonZero())
	}
}

// tunnelled reports whether an offload, which covers a frame's last bytes, is for a packet that
// lies within the frame's own TCP or UDP.
func tunnelled(frame []byte, covered int) bool {
	var p ether.Packet
	_, ok := transport(&p, frame)
	return ok && covered < len(p.Payload)
}

// segment cuts a frame of TCP or UDP into those of size bytes of data that it stands for. It
// builds each in room, which is as long as the frame, and reports whether it could.
func segment(frame []byte, size int, room []byte, each func([]byte)) bool {
	const fin, push, reduced = 0x01, 0x08, 0x80
	var p ether.Packet
	sumAt, ok := transport(&p, frame)
	if !ok || size <= 0 {
		return false
	}
	own := ether.UDPSize
	if p.Protocol == ether.TCP {
		own = int(p.Payload[12]>>4) * 4
		if own < ether.TCPSize || own > len(p.Payload) {
			return false
		}
	}
	_, ip, _ := ether.Split(frame)
	ipAt := len(frame) - len(ip)
	ownAt := ipAt + len(p.Whole) - len(p.Payload)
	data := p.Payload[own:]
	for offset := 0; offset < len(data); offset += size {
		out := append(append(room[:0], frame[:ownAt+own]...), data[offset:min(offset+size, len(data))]...)
		payload := out[ownAt:]
		if p.Dst.Is4() {
			big.PutUint16(out[ipAt+4:], uint16(int(p.Fragment.ID)+offset/size))
		}
		ether.Resize(out[ipAt:ownAt], len(payload))
		if p.Protocol == ether.UDP {
			big.PutUint16(payload[4:], uint16(len(payload)))
		} else {
			big.PutUint32(payload[4:], big.Uint32(payload[4:])+uint32(offset))
			if offset > 0 {
				payload[13] &^= reduced
			}
			if offset+size < len(data) {
				payload[13] &^= fin | push
			}
		}
		seal(&p.Header, payload, sumAt)
		each(out)
	}
	return len(data) > 0
}
