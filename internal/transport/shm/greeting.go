package shm

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/provider"
)

// The dialer's first message is a hello or a notice, and the answer a welcome or a refusal. A hello
// and a welcome bring their sender's files. A message of one byte is a wake-up.
//
// Every version starts a greeting with the magic and the version. From 3 on, the kinds of a refusal
// and of a notice keep their meaning, so that two versions can agree on the wire.
const (
	magic        = "weft"
	greetingSize = 24
	greetingRoom = 2 * greetingSize // Another version's may be longer.

	firstWithNotices = 3
)

type greetingKind uint8

const (
	hello greetingKind = iota + 1
	welcome
	refused
	notice // The requests from Src to Dst take the wire.
)

// obstacle is why a node refuses a connection.
type obstacle uint8

const (
	unsound obstacle = iota
	fewDescriptors
	noMemory
	wireByChoice
)

func (o obstacle) Error() string {
	switch o {
	case fewDescriptors:
		return "its process is short of descriptors: raise ulimit -n"
	case wireByChoice:
		return "its process uses only the wire, or is another user's"
	case noMemory:
		return "its process cannot map more memory: raise ulimit -v or vm.max_map_count"
	}
	return "its process does not understand this one: build both with the same Weft"
}

type greeting struct {
	Magic    [len(magic)]byte
	Version  uint8
	Kind     greetingKind
	Group    uint8 // This is the connection's bit in the sender's bell.
	Obstacle obstacle
	Segment  uint64 // This is an offset in the dialer's file.
	Src, Dst provider.QPN
}

func (g greeting) encode() []byte {
	g.Magic, g.Version = [len(magic)]byte([]byte(magic)), version
	message, _ := binary.Append(nil, binary.LittleEndian, &g)
	return message
}

// parseGreeting takes a hello or a welcome only of this version.
func parseGreeting(message []byte) (g greeting, err error) {
	if len(message) <= len(magic) || string(message[:len(magic)]) != magic {
		return g, errors.New("the owner of its number is not Weft")
	}
	theirs := message[len(magic)]
	otherVersion := fmt.Errorf("its process has version %d of Weft's shared-memory protocol, and this one has %d: build both with the same Weft", theirs, version)
	if theirs < firstWithNotices {
		return g, otherVersion
	}
	if _, err := binary.Decode(message, binary.LittleEndian, &g); err != nil || g.Group >= groups {
		return g, errors.New("its process sent a malformed greeting")
	}
	if theirs != version && g.Kind != refused && g.Kind != notice {
		return g, otherVersion
	}
	return g, nil
}
