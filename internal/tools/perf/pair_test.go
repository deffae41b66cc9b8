package perf

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(max(4, runtime.GOMAXPROCS(0))) // both ends spin in this process
	os.Exit(m.Run())
}

// optionsOf reads a test's name and flags, so that tables read like command lines.
func optionsOf(t testing.TB, command string) Options {
	words := strings.Fields(command)
	verb, kind, _ := strings.Cut(words[0], "_")
	o := DefaultOptions(Test{Verb(verb), Kind(kind)})
	o.Device = "roce_lo"
	f := flag.NewFlagSet(words[0], flag.ContinueOnError)
	for name, to := range map[string]*int{
		"s": &o.Size, "n": &o.Iterations, "q": &o.QPs, "m": &o.MTU,
		"t": &o.TxDepth, "r": &o.RxDepth, "l": &o.PostList, "Q": &o.CQMod, "I": &o.Inline,
		"threads": &o.Threads, "rate": &o.Rate,
	} {
		f.IntVar(to, name, *to, "")
	}
	for name, to := range map[string]*bool{
		"a": &o.AllSizes, "b": &o.Bidirectional, "e": &o.Events, "verify": &o.Verify, "report_gbits": &o.Gbits, "json": &o.JSON,
		"R": &o.CM, "timestamps": &o.Timestamps, "histogram": &o.Histogram,
	} {
		f.BoolVar(to, name, false, "")
	}
	f.StringVar((*string)(&o.Memory), "memory", string(o.Memory), "")
	seconds, connection := f.Float64("D", 0, ""), f.String("c", "RC", "")
	if err := f.Parse(words[1:]); err != nil {
		t.Fatal(err)
	}
	o.Duration = time.Duration(*seconds * float64(time.Second))
	o.Connection = map[string]verbs.QPType{"RC": verbs.RC, "UC": verbs.UC, "UD": verbs.UD}[*connection]
	return o
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// side is an end under test.
type side struct {
	*end
	results, notices bytes.Buffer
	ctx              context.Context
	// beforeWrite, if set, runs on the end's goroutine, and may change the message.
	beforeWrite func(msg []byte)
	err         error
}

// pair is indexed by role.
type pair [2]*side

func newPair(t *testing.T, serverCommand, clientCommand string) pair {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	var p pair
	for r, command := range [...]string{server: serverCommand, client: clientCommand} {
		s := &side{ctx: ctx}
		var err error
		if s.end, err = openEnd(optionsOf(t, command), role(r), Output{Results: &s.results, Notices: &s.notices}); err != nil {
			t.Fatal(err)
		}
		s.warmUp = 20
		t.Cleanup(func() { s.dev.Close() })
		p[r] = s
	}
	return p
}

type tappedConn struct {
	net.Conn
	side *side
}

func (c tappedConn) Write(msg []byte) (int, error) {
	if c.side.beforeWrite != nil {
		c.side.beforeWrite(msg)
	}
	return c.Conn.Write(msg)
}

func (p pair) run() {
	var conns [2]net.Conn
	conns[server], conns[client] = net.Pipe()
	var wg sync.WaitGroup
	for r, s := range p {
		wg.Go(func() { s.err = s.run(s.ctx, tappedConn{conns[r], s}) })
	}
	wg.Wait()
}

func (p pair) mustRun(t *testing.T) {
	t.Helper()
	if p.run(); p[server].err != nil || p[client].err != nil {
		t.Fatalf("server: %v\nclient: %v", p[server].err, p[client].err)
	}
}

// beforeRound calls f when the side has prepared its nth round, and before that
// round starts. The first is the warm-up.
func (s *side) beforeRound(n uint64, f func()) {
	s.beforeWrite = func(msg []byte) {
		if _, err := parseNote(msg, stageReady); err == nil && s.rounds == n {
			f()
		}
	}
}

// poseAsPerftest hides each side's mark from the other.
func (p pair) poseAsPerftest() {
	for _, s := range p {
		s.beforeWrite = func(msg []byte) {
			if len(msg) == versionSize {
				clear(msg[len(ownVersion.String()):])
			}
		}
	}
}

func (s *side) document(t *testing.T) document {
	t.Helper()
	var doc document
	if err := json.Unmarshal(s.results.Bytes(), &doc); err != nil {
		t.Fatalf("%v in %q", err, &s.results)
	}
	return doc
}
