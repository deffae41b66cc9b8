//go:build linux

package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft/verbs"
)

// eachWay runs a case twice, with a way to open a device with one setting: by its
// variable, and by its option, which must then override the variable.
func eachWay(t *testing.T, target target, variable string, option func(string) verbs.Option, overridden string, test func(f *fixture, with func(string) []verbs.Option)) {
	runOn(t, target, oneDevice, func(f *fixture) {
		f.run("variable", func(f *fixture) {
			test(f, func(value string) []verbs.Option { f.Setenv(variable, value); return nil })
		})
		f.run("option", func(f *fixture) {
			f.Setenv(variable, overridden)
			test(f, func(value string) []verbs.Option { return []verbs.Option{option(value)} })
		})
	})
}

// wantRefused checks that the device does not open, and returns the error.
func (f *fixture) wantRefused(named string, options ...verbs.Option) error {
	f.Helper()
	dev, err := verbs.Open(f.target.device, options...)
	if err == nil {
		dev.Close()
		f.Fatalf("the device opened, in spite of a bad %s", named)
	}
	f.wantNamed(err, named)
	return err
}

func withPID(path string) string { return strings.ReplaceAll(path, "%p", strconv.Itoa(os.Getpid())) }

func TestSharedMemoryOption(t *testing.T) {
	option := func(value string) verbs.Option { return verbs.WithSharedMemory(value != "off") }
	for value, path := range map[string]verbs.Path{"": verbs.PathShm, "on": verbs.PathShm, "off": verbs.PathRoCE} {
		opposite := map[verbs.Path]string{verbs.PathShm: "off", verbs.PathRoCE: "on"}[path]
		eachWay(t, shm, "WEFT_SHM", option, opposite, func(f *fixture, with func(string) []verbs.Option) {
			f.far, f.target.path = f.openSite(with(value)...), path
			a, b := f.pair(config{})
			ping(a, b)
			equal(f, "packets were sent", a.counter(a.QP, "packets_sent") > 0, path == verbs.PathRoCE)
		})
	}
	runOn(t, shm, seated, func(f *fixture) {
		for _, bad := range []string{"0", "of", "false"} {
			f.Setenv("WEFT_SHM", bad)
			f.wantErr(bad, f.wantRefused("WEFT_SHM.*"+bad), verbs.ErrInvalid)
		}
	})
}

func TestFaultsAndCapturesImplyTheWire(t *testing.T) {
	runOn(t, shm, oneDevice, func(f *fixture) {
		file := filepath.Join(f.TempDir(), "pcap")
		wantPath := func(f *fixture, path verbs.Path, options ...verbs.Option) {
			f.far, f.target.path = f.openSite(options...), path
			a, b := f.pair(config{})
			ping(a, b)
			equal(f, "packets were sent", a.counter(a.QP, "packets_sent") > 0, path == verbs.PathRoCE)
		}
		f.Setenv("WEFT_SHM", "")
		for _, option := range []verbs.Option{verbs.WithFaults("seed=1"), verbs.WithPcap(file)} {
			wantPath(f, verbs.PathRoCE, option)
			wantPath(f, verbs.PathShm, verbs.WithSharedMemory(true), option)
		}
		for variable, value := range map[string]string{"WEFT_FAULTS": "seed=1", "WEFT_PCAP": file} {
			f.run(variable, func(f *fixture) {
				f.Setenv(variable, value)
				wantPath(f, verbs.PathRoCE)
				f.Setenv("WEFT_SHM", "on")
				wantPath(f, verbs.PathShm)
			})
		}
	})
}

func TestFaultsOption(t *testing.T) {
	eachWay(t, wire, "WEFT_FAULTS", verbs.WithFaults, "nonsense", func(f *fixture, with func(string) []verbs.Option) {
		for faults, counter := range map[string]string{"loss=1": "faults_injected", "corrupt=1,seed=7": "drop_bad_crc"} {
			f.far = f.openSite(with(faults)...)
			a, b := f.pair(config{Type: verbs.UD})
			b.receive(1, b.Mem)
			b.counts(counter, func() {
				a.post(numbered(0, 8, send(0, a.Mem.first(4*kib)))...)
			})
			if faults == "loss=1" {
				b.wantNone(b.RecvCQ)
			}
			ping(b, a) // only what it receives suffers
		}
		for _, bad := range []string{"loss", "loss=2", "loss=-1", "loss=NaN", "lose=0.1", "delay=5", "seed=x", "loss=0,loss=0"} {
			f.wantErr(bad, f.wantRefused("WEFT_FAULTS", with(bad)...), verbs.ErrInvalid)
		}
	})
}

func TestPcapOption(t *testing.T) {
	eachWay(t, wire, "WEFT_PCAP", verbs.WithPcap, "/dev/null/overridden", func(f *fixture, with func(string) []verbs.Option) {
		path := filepath.Join(f.TempDir(), "weft-%p.pcap")
		f.far = f.openSite(with(path)...)
		a, b := f.pair(config{})
		transfer(verbs.OpSend, a.Mem.first(200), b.Mem.first(200), 1000)
		transfer(verbs.OpSend, b.Mem.first(200), a.Mem.first(200), 2000)
		call(f, closeDevice, f.far, none{})
		data, err := os.ReadFile(withPID(path))
		f.must(err)
		magics := []string{"\xd4\xc3\xb2\xa1", "\x4d\x3c\xb2\xa1", "\xa1\xb2\xc3\xd4", "\xa1\xb2\x3c\x4d"}
		equal(f, "the file starts as a capture", len(data) > 4 && slices.Contains(magics, string(data[:4])), true)
		equal(f, "it holds what was received", bytes.Contains(data, onePeriod(1000)[:200]), true)
		equal(f, "it holds what was sent", bytes.Contains(data, onePeriod(2000)[:200]), true)

		err = f.wantRefused("absent", with(filepath.Join(f.TempDir(), "absent", "file"))...)
		f.wantErr("a file in no directory", err, os.ErrNotExist)
	})
}

// A statsEntry is a device or a QP in the file of WEFT_STATS.
type statsEntry struct {
	Name, Type string
	Number     verbs.QPN
	Path       verbs.Path
	Closed     bool
	Counters   verbs.Counters
	QPs        []statsEntry
}

// wantStats checks that a file shows one device, whose one QP has received a message.
func wantStats(path string, e *end, closed bool) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var doc struct {
		Version, PID int
		Devices      []statsEntry
	}
	if err := json.Unmarshal(text, &doc); err != nil {
		return err
	}
	if doc.Version == 1 && doc.PID == os.Getpid() && len(doc.Devices) == 1 && len(doc.Devices[0].QPs) == 1 {
		dev, qp := doc.Devices[0], doc.Devices[0].QPs[0]
		if dev.Name == e.f.target.device && dev.Closed == closed && dev.Counters["received"] == 1 && qp.Number == e.Endpoint.QPN &&
			qp.Type == "RC" && qp.Path == e.f.target.path && qp.Closed == closed && qp.Counters["received"] == 1 {
			return nil
		}
	}
	return fmt.Errorf("with closed=%v, the file holds %s", closed, text)
}

func TestStatsOption(t *testing.T) {
	for _, target := range []target{shm, wire} {
		eachWay(t, target, "WEFT_STATS", verbs.WithStats, "/dev/null/overridden", func(f *fixture, with func(string) []verbs.Option) {
			path := filepath.Join(f.TempDir(), "weft-%p.json")
			options := with(path)
			f.far = f.openSite(options...)
			a, b := f.pair(config{})
			ping(a, b)
			if options == nil && target.onWire() { // once, since it takes a second
				f.must(eventually(func() error { return wantStats(withPID(path), b, false) }))
			}
			call(f, closeDevice, f.far, none{})
			f.must(wantStats(withPID(path), b, true))

			err := f.wantRefused("WEFT_STATS", with(filepath.Join(f.TempDir(), "absent", "file"))...)
			f.wantErr("a file in no directory", err, os.ErrNotExist)
		})
	}
}

func TestDropLogOption(t *testing.T) {
	runOn(t, wire, oneDevice, func(f *fixture) {
		var log bytes.Buffer
		f.far = f.openSite(verbs.WithDropLog(slog.New(slog.NewTextHandler(&log, nil))))
		a, b := f.pair(config{Type: verbs.UD})
		ping(a, b)
		b.counts("drop_no_receive", func() { a.do(send(1)) })
		b.receive(1, b.Mem)
		b.counts("drop_bad_qkey", func() { a.do(request{Op: verbs.OpSend, QKey: 0x1234}) })
		c, d := f.pair(config{Type: verbs.UC})
		d.counts("drop_bad_request", func() { c.do(operation(1, verbs.OpWrite, c.Mem.first(8), d.Mem.at(-8, 8))) })
		call(f, closeDevice, f.far, none{})

		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		if len(lines) != 3 {
			f.Fatalf("three drops were logged as:\n%s", &log)
		}
		for i, words := range [][]string{
			{"drop_no_receive", fmt.Sprintf("%#x", b.Endpoint.QPN)}, {"drop_bad_qkey", "0x1234"}, {"drop_bad_request", fmt.Sprintf("%#x", d.Endpoint.QPN)},
		} {
			for _, word := range append(words, "WARN", f.near.gid.String()) {
				if !strings.Contains(lines[i], word) {
					f.Errorf("%q is missing from %s", word, lines[i])
				}
			}
		}

		f.far = f.openSite(verbs.WithDropLog(nil), verbs.Option{}) // which change nothing
		a, b = f.pair(config{Type: verbs.UD})
		b.counts("drop_no_receive", func() { a.do(send(1)) })
	})
}
