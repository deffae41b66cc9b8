package perftest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// The messages of perftest's exchange have fixed sizes, and no framing.
const (
	versionSize = 16
	keySize     = 108

	farewell = "done\x00"
)

// parseCycle returns the larger of the peer's page size and this end's.
func parseCycle(msg []byte) (int, error) {
	page := binary.BigEndian.Uint32(msg)
	if page > 1<<20 {
		return 0, OutOfStep("a page size", msg)
	}
	return max(PageSize, int(page)), nil
}

// mtuMessage holds the MTU's ibv_mtu, as a C string.
func mtuMessage(mtu verbs.MTU) []byte { return []byte{byte('1' + slices.Index(spec.MTUs, mtu)), 0} }

func parseMTU(msg []byte) (verbs.MTU, error) {
	for _, mtu := range spec.MTUs {
		if bytes.Equal(msg, mtuMessage(mtu)) {
			return mtu, nil
		}
	}
	return 0, OutOfStep("an MTU", msg)
}

// Key describes a QP and the memory that it exposes. The exchange also sends it
// again and again, as a barrier.
type Key struct {
	Reads int // So many reads and atomics may be in flight towards the QP.
	QPN   verbs.QPN
	PSN   verbs.PSN
	RKey  verbs.RKey
	Addr  uint64
	GID   verbs.GID
	LID   verbs.LID // Only InfiniBand has one.
}

// message leaves the last field zero: the number of an XRC receive queue.
func (k Key) message() []byte {
	msg := fmt.Appendf(nil, "%04x:%04x:%06x:%06x:%08x:%016x:", k.LID, k.Reads, k.QPN, k.PSN, k.RKey, k.Addr)
	for _, b := range k.GID {
		msg = fmt.Appendf(msg, "%02x:", b)
	}
	return append(msg, "00000000:\x00"...)
}

func parseKey(msg []byte) (Key, error) {
	digits := [...]int{4, 4, 6, 6, 8, 16, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 8}
	fields := strings.Split(string(msg), ":")
	if len(fields) != len(digits)+1 || fields[len(digits)] != "\x00" {
		return Key{}, OutOfStep("a QP's details", msg)
	}
	var n [len(digits)]uint64
	for i := range n {
		var err error
		n[i], err = strconv.ParseUint(fields[i], 16, 64)
		if err != nil || len(fields[i]) != digits[i] {
			return Key{}, OutOfStep("a QP's details", msg)
		}
	}
	k := Key{LID: verbs.LID(n[0]), Reads: int(n[1]), QPN: verbs.QPN(n[2]), PSN: verbs.PSN(n[3]), RKey: verbs.RKey(n[4]), Addr: n[5]}
	for i := range k.GID {
		k.GID[i] = byte(n[6+i])
	}
	return k, nil
}

// cmKeyFormat is the size of a key under -R, where perftest sends its C structure. That
// has a hole before the address, and ends with the GID and two words that the peer ignores.
type cmKeyFormat int

const (
	shortCMKey cmKeyFormat = 56
	longCMKey  cmKeyFormat = 64 // It has a second address, which only --data_validation uses.
)

func (f cmKeyFormat) gidAt() int { return int(f) - len(verbs.GID{}) - 2*4 }

func (f cmKeyFormat) message(k Key) []byte {
	msg := make([]byte, f)
	for i, word := range []uint32{uint32(k.LID), uint32(k.Reads), uint32(k.QPN), uint32(k.PSN), uint32(k.RKey)} {
		binary.BigEndian.PutUint32(msg[4*i:], word)
	}
	binary.BigEndian.PutUint64(msg[24:], k.Addr)
	copy(msg[f.gidAt():], k.GID[:])
	return msg
}

func (f cmKeyFormat) parse(msg []byte) (Key, error) {
	word := func(i int) uint32 { return binary.BigEndian.Uint32(msg[4*i:]) }
	if len(msg) != int(f) || max(word(0), word(1)) >= 1<<16 || max(word(2), word(3)) >= 1<<24 {
		return Key{}, OutOfStep("a QP's details", msg)
	}
	return Key{
		LID: verbs.LID(word(0)), Reads: int(word(1)), QPN: verbs.QPN(word(2)), PSN: verbs.PSN(word(3)), RKey: verbs.RKey(word(4)),
		Addr: binary.BigEndian.Uint64(msg[24:]), GID: verbs.GID(msg[f.gidAt():]),
	}, nil
}

// Report is a row of the bandwidth table. Its five fields cross one at a time.
type Report struct {
	Size, Iterations uint64
	Peak, Average    float64 // These are in the sender's unit, which it does not name.
	Mpps             float64
}

const reportFieldSize = 8

func (r Report) message() []byte {
	msg, _ := binary.Append(nil, binary.BigEndian, r) // Its size is fixed.
	return msg
}

// parseReport accepts any bytes, since a perftest server that measured nothing
// sends uninitialised memory.
func parseReport(msg [5 * reportFieldSize]byte) (r Report) {
	_, _ = binary.Decode(msg[:], binary.BigEndian, &r) // The sizes are equal.
	return r
}

// OutOfStep is the error for a message that is not the one due.
func OutOfStep(want string, got []byte) error {
	return fmt.Errorf("the peer sent %.32q in place of %s: run the same test with the same options at both ends", got, want)
}

// ReportOf returns the row that stands for a flow.
func ReportOf(f report.Flow, size int, gbits bool) Report {
	return Report{
		Size: uint64(size), Iterations: uint64(f.Messages),
		Peak: report.Bandwidth(f.PeakRate(), size, gbits), Average: report.Bandwidth(f.Rate(), size, gbits),
		Mpps: float64(f.Rate()) / 1e6,
	}
}

// Flow works from the message rate, the one figure whose unit is known.
func (r Report) Flow() (report.Flow, error) {
	if r.Iterations == 0 {
		return report.Flow{}, nil
	}
	seconds, peak := float64(r.Iterations)/(r.Mpps*1e6), r.Mpps*1e6*r.Peak/r.Average
	// The comparisons are false for a NaN.
	timeIsSane, peakIsSane := seconds > 0 && seconds < 1e9, peak >= 0 && peak < 1e15
	if r.Size <= 1<<31 && timeIsSane && peakIsSane {
		return report.Flow{Messages: spec.Count(r.Iterations), Elapsed: time.Duration(seconds * 1e9), Peak: report.PerSecond(peak)}, nil
	}
	return report.Flow{}, fmt.Errorf("the peer reports %d messages of %d bytes at %g Mpps, which cannot be: run the same test with the same options at both ends", r.Iterations, r.Size, r.Mpps)
}
