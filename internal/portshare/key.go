package portshare

import (
	"encoding/binary"

	"github.com/weft/weft/internal/wire/ib"
)

// Key says which socket on an address a packet is for. It is part of the protocol
// between the processes that share the address.
type Key uint32

// NoKey is the key of packets that nobody can claim.
const NoKey Key = 0

const (
	blockKey Key = (iota + 1) << 28
	serviceKey
	agentKey

	keyKinds Key = 0xf << 28

	blockBits = 10
	// AgentBits is how many low bits of a communication ID the agent that claims
	// the rest can choose freely.
	AgentBits = 18
)

// BlockKey is the key of the packets for a QP, and for the 1,024 numbers of its block.
func BlockKey(qpn uint32) Key { return blockKey | Key(qpn>>blockBits) }

// ServiceKey is the key of connection and resolution requests for a service ID. It
// holds the port, and the low byte of the port space.
func ServiceKey(serviceID uint64) Key { return serviceKey | Key(serviceID&0xffffff) }

// AgentKey is the key of the other management messages, by their receiver's
// communication or request ID.
func AgentKey(id uint32) Key { return agentKey | Key(id>>AgentBits) }

// Places in a management packet, and the attributes that are steered apart.
const (
	attributeAt = ib.BTHSize + 8 + 16
	senderIDAt  = ib.BTHSize + 8 + 24 // A resolution's reply has the request ID here.
	targetIDAt  = senderIDAt + 4
	serviceAt   = senderIDAt + 12 // This is the service ID's low half.

	attributeREQ     = 0x10
	attributeSIDRReq = 0x17
	attributeSIDRRep = 0x18
)

// KeyOf returns a packet's key.
func KeyOf(packet []byte) Key {
	if len(packet) < ib.BTHSize {
		return NoKey
	}
	word := func(at int) uint32 { return binary.BigEndian.Uint32(packet[at:]) }
	if qpn := word(4) & 0xffffff; qpn != ib.ManagementQPN {
		return BlockKey(qpn)
	}
	if len(packet) < serviceAt+4 {
		return NoKey
	}
	switch word(attributeAt) >> 16 {
	case attributeREQ, attributeSIDRReq:
		return ServiceKey(uint64(word(serviceAt)))
	case attributeSIDRRep:
		return AgentKey(word(senderIDAt))
	}
	return AgentKey(word(targetIDAt))
}

// FirstRun returns the first packet's key, and the size of the run that shares it.
func FirstRun(data []byte, segment int) (Key, int) {
	if segment == 0 || segment >= len(data) {
		return KeyOf(data), len(data)
	}
	key := KeyOf(data[:segment])
	for at := segment; at < len(data); at += segment {
		if KeyOf(data[at:min(at+segment, len(data))]) != key {
			return key, at
		}
	}
	return key, len(data)
}
