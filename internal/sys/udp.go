package sys

import "net/netip"

// Envelope is what the IP and UDP headers say of a datagram, or of a run of them.
type Envelope struct {
	Peer         [16]byte // An IPv4 address is mapped into IPv6.
	Port         uint16
	TrafficClass uint8
	HopLimit     uint8
	Segment      int // Each datagram but the last has this size. It is 0 if there is only one.
}

// Datagram is what a UDP socket received in one piece.
type Datagram struct {
	Envelope
	Data []byte
}

// A UDP socket sends with these unless an Envelope differs, which costs time.
const (
	DefaultTrafficClass = 2 // This is best effort, and ECN-capable.
	DefaultHopLimit     = 64
)

const (
	// MaxDatagram bounds the size of a Datagram.
	MaxDatagram = 1 << 16
	// InboxSize is the most Datagrams that one call receives.
	InboxSize = 8
)

// Instruction is one of classic BPF, laid out as struct sock_filter.
type Instruction struct {
	Code            uint16
	IfTrue, IfFalse uint8 // A jump skips so many instructions.
	K               uint32
}

// Destination is the address that something came to.
type Destination struct {
	Addr    netip.Addr
	Ifindex int // It is the scope of a link-local address.
}
