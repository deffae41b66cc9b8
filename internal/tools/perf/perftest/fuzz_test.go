package perftest

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"unicode"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// printable fails if a peer's bytes reach a message raw.
func printable(t *testing.T, err error) {
	if err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("unescaped: %q", err)
	}
}

func FuzzVersion(f *testing.F) {
	f.Add(versionMessage())
	f.Add([]byte("6.06\x00weft"))
	f.Add([]byte("\x1b\n"))
	f.Fuzz(func(t *testing.T, msg []byte) {
		_, weft, err := parseVersion(msg)
		printable(t, err)
		if weft != bytes.HasPrefix(msg, versionMessage()[:10]) {
			t.Errorf("%q: weft is %v", msg, weft)
		}
	})
}

func FuzzMTU(f *testing.F) {
	f.Add(mtuMessage(256))
	f.Add([]byte("6\x00"))
	f.Fuzz(func(t *testing.T, msg []byte) {
		mtu, err := parseMTU(msg)
		printable(t, err)
		if err == nil && !bytes.Equal(mtuMessage(mtu), msg) {
			t.Errorf("%q gave %d", msg, mtu)
		}
	})
}

func FuzzKey(f *testing.F) {
	f.Add(Key{Reads: 16, QPN: 0xffffff, Addr: math.MaxUint64}.message())
	f.Add([]byte(strings.Repeat("\n:", 23) + "\x00"))
	f.Fuzz(func(t *testing.T, msg []byte) {
		k, err := parseKey(msg)
		printable(t, err)
		if err != nil {
			return
		}
		if again, err := parseKey(k.message()); again != k || err != nil || len(msg) != keySize {
			t.Errorf("%q gave %v, then %v (%v)", msg, k, again, err)
		}
	})
}

func FuzzCMKey(f *testing.F) {
	formats := []cmKeyFormat{shortCMKey, longCMKey}
	for _, format := range formats {
		f.Add(format.message(Key{Reads: 16, QPN: 0xffffff, Addr: math.MaxUint64}))
	}
	f.Add([]byte("\x1b\n"))
	f.Fuzz(func(t *testing.T, msg []byte) {
		for _, format := range formats {
			k, err := format.parse(msg)
			printable(t, err)
			if again, _ := format.parse(format.message(k)); again != k {
				t.Errorf("%q gave %v, then %v", msg, k, again)
			}
		}
	})
}

func FuzzParameters(f *testing.F) {
	o := spec.DefaultOptions(spec.Test{Verb: spec.Send, Kind: spec.Bandwidth})
	own := parametersOf(&o, 8)
	f.Add(negotiationMessage(own, negotiationSize))
	f.Add([]byte("\x1b\n"))
	f.Fuzz(func(t *testing.T, msg []byte) {
		err := compareParameters(own, msg, spec.Server)
		printable(t, err)
		if err == nil && !bytes.HasPrefix(msg, negotiationMessage(own, negotiationSize)[:28]) {
			t.Errorf("agreed with %q", msg)
		}
	})
}

func FuzzReport(f *testing.F) {
	f.Add(Report{8, 1000, 2, 1, 0.5}.message())
	f.Add(Report{8, 1000, math.NaN(), 0, math.Inf(1)}.message())
	f.Fuzz(func(t *testing.T, data []byte) {
		var msg [5 * reportFieldSize]byte
		copy(msg[:], data)
		r := parseReport(msg)
		if !bytes.Equal(r.message(), msg[:]) {
			t.Errorf("%x came back as %x", msg, r.message())
		}
		got, err := r.Flow()
		if peak := float64(got.PeakRate()); err == nil && (math.IsNaN(peak) || math.IsInf(peak, 0) || peak < 0) {
			t.Errorf("%v gave a peak of %v", r, peak)
		}
	})
}

func FuzzNote(f *testing.F) {
	f.Add(notesMessage(Note{StagePosted, 1000, 12345, 1e6}))
	f.Add(bytes.Repeat([]byte{'P'}, noteSize))
	f.Fuzz(func(t *testing.T, msg []byte) {
		notes, err := StagePosted.parse(msg)
		printable(t, err)
		for _, n := range notes {
			if again, _ := StagePosted.parse(notesMessage(n)); n.Elapsed < 0 || again != nil && again[0].Messages != n.Messages {
				t.Errorf("%q gave %v, then %v", msg, n, again)
			}
		}
	})
}

func FuzzTerms(f *testing.F) {
	o := spec.DefaultOptions(spec.Test{Verb: spec.Send, Kind: spec.Bandwidth})
	own := termsMessage(termsOf(&o))
	f.Add(own)
	f.Add([]byte("send_bw\n\x1b[2J\n\n\n\n\n\n"))
	f.Fuzz(func(t *testing.T, msg []byte) {
		err := compareTerms(termsOf(&o), msg, spec.Server)
		printable(t, err)
		if err == nil && !bytes.HasPrefix(msg, bytes.TrimRight(own, "\x00")) {
			t.Errorf("agreed with %q", msg)
		}
	})
}
