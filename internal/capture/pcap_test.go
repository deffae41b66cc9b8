package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/wire/ether"
	"github.com/weft/weft/test/linktest"
)

func capturedFrames(t *testing.T, file []byte) (frames [][]byte) {
	t.Helper()
	file, ok := bytes.CutPrefix(file, pcapHeader())
	if !ok {
		t.Fatal("the capture has no header")
	}
	for len(file) > 0 {
		end := 16 + binary.LittleEndian.Uint32(file[8:])
		frames, file = append(frames, file[16:end]), file[end:]
	}
	return frames
}

// frameIsSound checks a frame's sums from its own bytes, as a NIC would.
func frameIsSound(frame []byte) bool {
	ip := bytes.Clone(frame[14:])
	sum, variant := ether.Sum(0).Add(ip[:20]).Checksum(), []int{1, 8, 10, 11, 26, 27, 32}
	if ip[0]>>4 == 6 {
		sum, variant = ether.Sum(0).AddWord(17).AddWord(uint16(len(ip)-40)).Add(ip[8:]).Checksum(), []int{1, 2, 3, 7, 46, 47, 52}
		ip[0] = 0x6f
	}
	for _, at := range variant {
		ip[at] = 0xff
	}
	end := len(ip) - 4
	return sum == 0 && crc32.ChecksumIEEE(slices.Concat(bytes.Repeat([]byte{0xff}, 8), ip[:end])) == binary.LittleEndian.Uint32(ip[end:])
}

func TestPcapRecordsSoundFrames(t *testing.T) {
	for _, hosts := range [][2]string{{"10.0.0.1", "10.0.0.2"}, {"10.0.0.1", "239.1.1.1"}, {"fd00::1", "fd00::2"}, {"fd00::1", "ff0e::1"}} {
		var file bytes.Buffer
		var inner linktest.Script
		s, _ := Packets(&inner, newPcap(&file)).Open(link.Address{}, nil)
		b, delivered := linktest.NumberedBurst(hosts[0], hosts[1], 3, 64), 0
		s.Send(b)
		// Without its first packet, the burst's IDs do not start at zero.
		b.Data, inner.Waiting = b.Data[b.Segment:], b
		s.Receive(func(*link.Burst) { delivered++ })
		frames := capturedFrames(t, file.Bytes())
		if len(frames) != 5 || inner.Sent != 1 || delivered != 1 {
			t.Errorf("%v: %d frames, %d bursts sent, %d delivered", hosts, len(frames), inner.Sent, delivered)
		}
		for _, frame := range frames {
			if !frameIsSound(frame) {
				t.Errorf("%v: a wrong sum in %x", hosts, frame)
			}
		}
	}
}

func TestPcapFileIsShared(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, fmt.Sprintf("%d.pcap", os.Getpid()))
	if err := os.WriteFile(path, []byte("an earlier run"), 0o600); err != nil {
		t.Fatal(err)
	}
	open := func() *Pcap {
		p, err := Open(filepath.Join(dir, "%p.pcap"))
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	record := func(p *Pcap, want int) {
		t.Helper()
		p.Record(linktest.NumberedBurst("::1", "::1", 1, 8))
		file, err := os.ReadFile(path)
		if got := len(capturedFrames(t, file)); err != nil || got != want {
			t.Fatalf("%d frames and error %v, want %d", got, err, want)
		}
	}
	a, b := open(), open()
	record(a, 1)
	record(b, 2)
	err := a.Close()
	record(a, 2)
	record(b, 3)
	err = errors.Join(err, a.Close(), b.Close())
	a = open()
	record(a, 4)
	err = errors.Join(err, a.Close(), os.Remove(path))
	a = open()
	record(a, 1)
	if err := errors.Join(err, a.Close()); err != nil {
		t.Error(err)
	}
}

func TestPcapReportsErrors(t *testing.T) {
	if _, err := Open(filepath.Join(t.TempDir(), "no", "file")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing directory gave %v", err)
	}
	r, w := io.Pipe()
	go func() {
		r.Read(pcapHeader())
		r.Close()
	}()
	p := newPcap(w)
	p.Record(linktest.NumberedBurst("::1", "::1", 1, 8))
	if err := p.Close(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed write gave %v", err)
	}
}

func newPcap(w io.Writer) *Pcap {
	p := &Pcap{w: w}
	_, p.err = w.Write(pcapHeader())
	return p
}
