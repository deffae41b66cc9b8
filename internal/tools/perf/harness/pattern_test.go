package harness

import (
	"bytes"
	"testing"

	"github.com/weft/weft/internal/tools/perf/spec"
)

func TestPatternFindsEveryWrongBit(t *testing.T) {
	p := PatternOf(1, spec.Client, 0, 0)
	for size := 1; size <= 25; size++ {
		msg := make([]byte, size)
		if p.Mismatch(msg) != 0 {
			t.Errorf("%d zeros pass for a message", size)
		}
		p.Fill(msg)
		for bit := range 8 * size {
			msg[bit/8] ^= 1 << (bit % 8)
			if got := p.Mismatch(msg); got != bit/8 {
				t.Errorf("size %d, bit %d: mismatch at %d", size, bit, got)
			}
			msg[bit/8] ^= 1 << (bit % 8)
		}
		if got := p.Mismatch(msg); got != -1 {
			t.Errorf("size %d: a right message mismatches at %d", size, got)
		}
	}
}

func TestPatternsDiffer(t *testing.T) {
	const maxSlots = 128
	seen := map[uint64]bool{}
	for i := range 4 * 2 * 4 * maxSlots {
		seen[PatternOf(uint64(i%4), spec.Role(i/4%2), i/8%4, i/32).word(0)] = true
	}
	if len(seen) != 4*2*4*maxSlots {
		t.Errorf("only %d distinct patterns", len(seen))
	}
}

func TestCutShort(t *testing.T) {
	p, whole := PatternOf(1, spec.Client, 0, 0), make([]byte, 600)
	p.Fill(whole)
	cut := append(bytes.Clone(whole[:256]), make([]byte, 344)...)
	holed := append(bytes.Clone(cut[:512]), whole[512:]...)
	if p.CutShort(whole) || !p.CutShort(cut) || !p.CutShort(make([]byte, 600)) || p.CutShort(holed) {
		t.Error("only a message whose tail is missing counts as cut short")
	}
}
