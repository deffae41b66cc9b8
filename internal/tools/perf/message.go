package perf

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/weft/weft/verbs"
)

// The messages of perftest's exchange have fixed sizes, and no framing.
const (
	versionSize = 16
	mtuSize     = 2
	keySize     = 108

	farewell = "done\x00"
)

// mtuCode returns the MTU's ibv_mtu, or 0 if it has none.
func mtuCode(mtu verbs.MTU) byte {
	for code := byte(1); code <= 5; code++ {
		if mtu == 128<<code {
			return code
		}
	}
	return 0
}

func mtuMessage(mtu verbs.MTU) []byte { return []byte{'0' + mtuCode(mtu), 0} }

func parseMTU(msg []byte) (verbs.MTU, error) {
	if len(msg) != mtuSize || msg[0] < '1' || msg[0] > '5' || msg[1] != 0 {
		return 0, outOfStep("an MTU", msg)
	}
	return 128 << (msg[0] - '0'), nil
}

// key describes a QP and the memory that it exposes. The exchange also sends it
// again and again, as a barrier.
type key struct {
	reads int // reads and atomics that may be in flight towards the QP
	qpn   verbs.QPN
	psn   verbs.PSN
	rkey  verbs.RKey
	addr  uint64
	gid   verbs.GID
	lid   verbs.LID // InfiniBand only
}

// message leaves the last field zero: the number of an XRC receive queue.
func (k key) message() []byte {
	msg := fmt.Appendf(nil, "%04x:%04x:%06x:%06x:%08x:%016x:", k.lid, k.reads, k.qpn, k.psn, k.rkey, k.addr)
	for _, b := range k.gid {
		msg = fmt.Appendf(msg, "%02x:", b)
	}
	return append(msg, "00000000:\x00"...)
}

func parseKey(msg []byte) (key, error) {
	digits := [...]int{4, 4, 6, 6, 8, 16, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 8}
	fields := strings.Split(string(msg), ":")
	if len(fields) != len(digits)+1 || fields[len(digits)] != "\x00" {
		return key{}, outOfStep("a QP's details", msg)
	}
	var n [len(digits)]uint64
	for i := range n {
		var err error
		if n[i], err = strconv.ParseUint(fields[i], 16, 64); err != nil || len(fields[i]) != digits[i] {
			return key{}, outOfStep("a QP's details", msg)
		}
	}
	k := key{lid: verbs.LID(n[0]), reads: int(n[1]), qpn: verbs.QPN(n[2]), psn: verbs.PSN(n[3]), rkey: verbs.RKey(n[4]), addr: n[5]}
	for i := range k.gid {
		k.gid[i] = byte(n[6+i])
	}
	return k, nil
}

// cmKeyFormat is the size of a key under -R, where perftest sends its C structure. That
// has a hole before the address, and ends with the GID and two words that the peer ignores.
type cmKeyFormat int

const (
	shortCMKey cmKeyFormat = 56
	longCMKey  cmKeyFormat = 64 // has a second address, which only --data_validation uses
)

func (f cmKeyFormat) gidAt() int { return int(f) - len(verbs.GID{}) - 2*4 }

func (f cmKeyFormat) message(k key) []byte {
	msg := make([]byte, f)
	for i, word := range []uint32{uint32(k.lid), uint32(k.reads), uint32(k.qpn), uint32(k.psn), uint32(k.rkey)} {
		binary.BigEndian.PutUint32(msg[4*i:], word)
	}
	binary.BigEndian.PutUint64(msg[24:], k.addr)
	copy(msg[f.gidAt():], k.gid[:])
	return msg
}

func (f cmKeyFormat) parse(msg []byte) (key, error) {
	word := func(i int) uint32 { return binary.BigEndian.Uint32(msg[4*i:]) }
	if len(msg) != int(f) || max(word(0), word(1)) >= 1<<16 || max(word(2), word(3)) >= 1<<24 {
		return key{}, outOfStep("a QP's details", msg)
	}
	return key{
		lid: verbs.LID(word(0)), reads: int(word(1)), qpn: verbs.QPN(word(2)), psn: verbs.PSN(word(3)), rkey: verbs.RKey(word(4)),
		addr: binary.BigEndian.Uint64(msg[24:]), gid: verbs.GID(msg[f.gidAt():]),
	}, nil
}

// report is a row of the bandwidth table. Its five fields cross one at a time.
type report struct {
	size, iterations uint64
	peak, average    float64 // in the sender's unit, which it does not name
	mpps             float64
}

const reportFieldSize = 8

func (r report) message() []byte {
	var msg []byte
	for _, field := range []uint64{r.size, r.iterations, math.Float64bits(r.peak), math.Float64bits(r.average), math.Float64bits(r.mpps)} {
		msg = binary.BigEndian.AppendUint64(msg, field)
	}
	return msg
}

// parseReport accepts any bytes, since a perftest server that measured nothing
// sends uninitialised memory.
func parseReport(msg [5 * reportFieldSize]byte) report {
	field := func(i int) uint64 { return binary.BigEndian.Uint64(msg[i*reportFieldSize:]) }
	return report{field(0), field(1), math.Float64frombits(field(2)), math.Float64frombits(field(3)), math.Float64frombits(field(4))}
}

func outOfStep(want string, got []byte) error {
	return fmt.Errorf("the peer sent %.32q in place of %s: run the same test with the same options at both ends", got, want)
}
