package harness

import (
	"encoding/binary"
	"errors"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// ErrWrongData marks what a check of the data has found.
var ErrWrongData = errors.New("data check failed")

// A Pattern is the content of one message, which both ends can work out. It
// differs between rounds, directions, QPs and slots, and along the message, so
// that stale or misplaced data does not pass for it.
type Pattern uint64

const golden = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio is a good multiplier.

// PatternOf returns what the owner puts in a slot of a QP, in that round.
func PatternOf(round uint64, owner spec.Role, qp, slot int) Pattern {
	var p uint64
	for _, part := range [...]uint64{round, uint64(owner), uint64(qp), uint64(slot)} {
		p = (p + part + 1) * golden
		p ^= p >> 32
	}
	return Pattern(p)
}

// word returns the eight bytes from offset on. The first is never zero, so that
// even a message of one byte differs from an empty slot.
func (p Pattern) word(offset int) uint64 {
	w := (uint64(p) + uint64(offset)) * golden
	return w ^ w>>32 | 1
}

func (p Pattern) ByteAt(offset int) byte { return byte(p.word(offset&^7) >> (offset & 7 * 8)) }

func (p Pattern) Fill(msg []byte) {
	at := 0
	for ; at+8 <= len(msg); at += 8 {
		binary.LittleEndian.PutUint64(msg[at:], p.word(at))
	}
	for ; at < len(msg); at++ {
		msg[at] = p.ByteAt(at)
	}
}

// Mismatch returns the offset of the first wrong byte, or -1.
func (p Pattern) Mismatch(msg []byte) int {
	at := 0
	for at+8 <= len(msg) && binary.LittleEndian.Uint64(msg[at:]) == p.word(at) {
		at += 8
	}
	for ; at < len(msg); at++ {
		if msg[at] != p.ByteAt(at) {
			return at
		}
	}
	return -1
}

// CutShort reports whether msg is the pattern up to some word, and zero after it:
// what a UC write leaves in an empty slot when it loses a packet.
func (p Pattern) CutShort(msg []byte) bool {
	at := p.Mismatch(msg)
	if at < 0 {
		return false
	}
	for _, b := range msg[at&^7:] {
		if b != 0 {
			return false
		}
	}
	return true
}
