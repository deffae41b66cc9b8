package perftest

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/test/perfkit"
	"github.com/weft/weft/verbs"
)

type utterance struct {
	author spec.Role
	msg    []byte
}

type transcript struct {
	opts    spec.Options
	lines   []utterance
	hangsUp bool // without a farewell
}

func readTranscript(t testing.TB, path string) transcript {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	tr := transcript{opts: perfkit.OptionsOf(t, strings.TrimPrefix(lines[0], "ib_"))}
	for _, line := range lines[1:] {
		author, quoted, _ := strings.Cut(strings.TrimSpace(line), " ")
		msg, err := strconv.Unquote(quoted)
		if err != nil {
			t.Fatalf("%s: %s: %v", path, line, err)
		}
		tr.lines = append(tr.lines, utterance{map[string]spec.Role{"client": spec.Client, "server": spec.Server}[author], []byte(msg)})
	}
	if string(tr.lines[len(tr.lines)-1].msg) == farewell {
		tr.lines = append(tr.lines, utterance{spec.Server, []byte(farewell)})
	}
	tr.hangsUp = strings.HasPrefix(filepath.Base(path), "6.28")
	return tr
}

// said returns the author's messages of one size.
func (tr transcript) said(author spec.Role, size int) [][]byte {
	var msgs [][]byte
	for _, line := range tr.lines {
		if line.author == author && len(line.msg) == size {
			msgs = append(msgs, line.msg)
		}
	}
	return msgs
}

func (tr transcript) keys(t testing.TB, author spec.Role) []Key {
	var keys []Key
	for _, msg := range tr.said(author, keySize)[:tr.opts.QPs] {
		k, err := parseKey(msg)
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, k)
	}
	return keys
}

func (tr transcript) reports(author spec.Role) []Report {
	var reports []Report
	for fields := range slices.Chunk(tr.said(author, reportFieldSize), 5) {
		reports = append(reports, parseReport([5 * reportFieldSize]byte(bytes.Join(fields, nil))))
	}
	return reports
}

// impersonate plays perftest's part, and wants Weft to play the other, write for
// write. Only Weft's version, the device's attributes and an idle server's report may differ.
func (tr transcript) impersonate(conn net.Conn, weft spec.Role) error {
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	buf := make([]byte, 1024)
	for i, line := range tr.lines {
		if line.author != weft {
			if _, err := conn.Write(line.msg); err != nil {
				return fmt.Errorf("message %d: %w", i, err)
			}
			continue
		}
		want := line.msg
		switch {
		case len(want) == versionSize:
			want = []byte("6.06\x00weft\x04\x00\x00\x00\x00\x00\x00")
		case len(want) == negotiationSize+mlx5MaskSize:
			want = slices.Concat(want[:80], make([]byte, 144), []byte{1, 0, 0, 1}, make([]byte, 92))
		case len(want) == reportFieldSize && !tr.opts.Posts(weft):
			want = make([]byte, reportFieldSize)
		}
		if n, err := conn.Read(buf); !bytes.Equal(buf[:n], want) {
			return fmt.Errorf("message %d is %q (%v), want %q", i, buf[:n], err, want)
		}
	}
	if tr.hangsUp {
		return nil
	}
	if n, err := conn.Read(buf); err != io.EOF {
		return fmt.Errorf("after the end came %q (%v)", buf[:n], err)
	}
	return nil
}

func TestExchangeMatchesPerftest(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no transcripts")
	}
	for _, path := range paths {
		for _, r := range []spec.Role{spec.Client, spec.Server} {
			t.Run(filepath.Base(path)+"/"+r.String(), func(t *testing.T) {
				tr := readTranscript(t, path)
				ours, theirs := net.Pipe()
				verdict := make(chan error)
				go func() { verdict <- tr.impersonate(theirs, r) }()
				x := NewExchange(t.Context(), ours, &tr.opts, r)
				err := replay(t, x, tr)
				x.Close()
				if err := errors.Join(err, <-verdict); err != nil {
					t.Fatal(err)
				}
			})
		}
	}
}

// replay runs the exchange with the keys and figures that perftest had.
func replay(t *testing.T, x *Exchange, tr transcript) error {
	mtu := verbs.MTU(4096)
	if tr.opts.MTU != spec.Auto {
		mtu = verbs.MTU(tr.opts.MTU)
	}
	if err := x.Hello(mtu); err != nil {
		return err
	}
	if x.Weft || x.MTU != mtu || x.Cycle != 4096 {
		t.Errorf("hello gave weft %v, MTU %d, cycle %d", x.Weft, x.MTU, x.Cycle)
	}
	err := x.SetUp(tr.keys(t, x.role), func(theirs []Key) error {
		if want := tr.keys(t, x.role.Other()); !slices.Equal(theirs, want) {
			return fmt.Errorf("got keys %v, want %v", theirs, want)
		}
		return nil
	})
	if err != nil {
		return err
	}
	sizes, err := tr.opts.Sizes(int(x.MTU))
	if err != nil {
		return err
	}
	own := tr.reports(x.role)
	measure := func(size int) (Report, error) {
		if i := slices.IndexFunc(own, func(r Report) bool { return r.Size == uint64(size) }); i >= 0 {
			return own[i], nil
		}
		return Report{}, nil
	}
	var shown []Report
	err = x.Play(sizes, measure, func(theirs *Report) error {
		if theirs != nil {
			shown = append(shown, *theirs)
		}
		return nil
	})
	if want := tr.reports(x.role.Other()); tr.opts.Posts(x.role.Other()) && !slices.Equal(shown, want) {
		t.Errorf("was shown the reports %v, want %v", shown, want)
	}
	return err
}

func TestKeyFields(t *testing.T) {
	got := readTranscript(t, "testdata/read_bw_q2.txt").keys(t, spec.Client)[0]
	want := Key{
		Reads: 0x80, QPN: 0x2b, PSN: 0x18e0e5, RKey: 0x1940, Addr: 0x56289992e000,
		GID: verbs.GID{10: 0xff, 11: 0xff, 12: 192, 14: 2, 15: 2},
	}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// perftest's write_bw sent these.
func TestCMKeyFields(t *testing.T) {
	loopback := verbs.GID{10: 0xff, 11: 0xff, 12: 127, 15: 1}
	for _, c := range []struct {
		version version
		hex     string
		want    Key
	}{
		{
			606, "000000010000000100aa2f21009011e6ba72ec7700000000000055f8e945300000000000000000000000ffff7f0000010000000000000000",
			Key{LID: 1, Reads: 1, QPN: 0xaa2f21, PSN: 0x9011e6, RKey: 0xba72ec77, Addr: 0x55f8e9453000, GID: loopback},
		},
		{
			629, "00000001000000010065c208009a2e48241da875000000000000556fd9f4d000000000000000000000000000000000000000ffff7f0000010000000000000000",
			Key{LID: 1, Reads: 1, QPN: 0x65c208, PSN: 0x9a2e48, RKey: 0x241da875, Addr: 0x556fd9f4d000, GID: loopback},
		},
	} {
		msg, _ := hex.DecodeString(c.hex)
		format := c.version.cmKeyFormat()
		if got, err := format.parse(msg); got != c.want || !bytes.Equal(format.message(c.want), msg) {
			t.Errorf("%v: got %+v (%v) and %x", c.version, got, err, format.message(c.want))
		}
	}
}

// The figures are those that perftest printed, in each of its units.
func TestReportUnits(t *testing.T) {
	for path, want := range map[string]string{
		"testdata/write_bw.txt":          "65536 5 17.18 15.88 0.000254",
		"testdata/write_bw_duration.txt": "65536 816 0.21 0.21 0.000408",
	} {
		tr := readTranscript(t, path)
		theirs := tr.reports(spec.Client)[0]
		f, err := theirs.Flow()
		r := ReportOf(f, int(theirs.Size), tr.opts.Gbits)
		if got := fmt.Sprintf("%d %d %.2f %.2f %f", r.Size, r.Iterations, r.Peak, r.Average, r.Mpps); got != want || err != nil {
			t.Errorf("%s: got %s (%v), want %s", path, got, err, want)
		}
	}
}

func TestHelloRefuses(t *testing.T) {
	const stock = "6.06\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	for _, c := range []struct{ name, flags, peer, want string }{
		{"an old perftest", "", "5.60" + stock[4:], `"5.60": run weft perf there, or a perftest whose --version is 5.92`},
		{"no number", "", "6.+6" + stock[4:], `"6.+6"`},
		{"another Weft", "", "6.06\x00weft\x09\x00\x00\x00\x00\x00\x00", "protocol is 09"},
		{"terminal escapes", "", "\x1b[2J\nGET / HTTP/1.1", `"\x1b[2J\nGET / HTTP/"`},
		{"a huge page", "", stock + "\x7f\x00\x00\x00", "a page size"},
		{"no MTU", "", stock + "\x00\x00\x10\x00\x00\x00\x00\x409\x00", "an MTU"},
		{"verify with perftest", "--verify", stock, "drop --verify"},
		{"threads with perftest", "--threads 2", stock, "drop --threads"},
		{"a pace at perftest's server", "--rate 5", stock, "drop --rate"},
		{"timestamps at perftest's server", "--timestamps", stock, "drop --timestamps"},
		{"silence", "", "", "said nothing"},
	} {
		t.Run(c.name, func(t *testing.T) {
			ours, theirs := net.Pipe()
			go io.Copy(io.Discard, theirs)
			go io.WriteString(theirs, c.peer)
			o := perfkit.OptionsOf(t, "send_bw "+c.flags)
			x := NewExchange(t.Context(), ours, &o, spec.Server)
			defer x.Close()
			if c.peer == "" {
				x.Timeout = time.Millisecond
			}
			perfkit.WantError(t, x.Hello(4096), c.want)
		})
	}
}
