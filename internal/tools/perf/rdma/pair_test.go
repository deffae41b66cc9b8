package rdma

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/test/perfkit"
)

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(max(4, runtime.GOMAXPROCS(0))) // both ends spin in this process
	os.Exit(m.Run())
}

// These are the sizes of the messages that the tests look for.
const versionSize, noteSize = 16, 25

// side is an end under test.
type side struct {
	*End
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
	for r, command := range [...]string{spec.Server: serverCommand, spec.Client: clientCommand} {
		s := &side{ctx: ctx}
		o := perfkit.OptionsOf(t, command)
		s.End = &End{End: harness.NewEnd(&o, spec.Role(r), report.Output{Results: &s.results, Notices: &s.notices})}
		if err := cmp.Or(o.Check(), s.Open()); err != nil {
			t.Fatal(err)
		}
		s.WarmUp = 20
		t.Cleanup(func() { s.Dev.Close() })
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
	conns[spec.Server], conns[spec.Client] = net.Pipe()
	var wg sync.WaitGroup
	for r, s := range p {
		wg.Go(func() { s.err = s.Run(s.ctx, tappedConn{conns[r], s}) })
	}
	wg.Wait()
}

func (p pair) mustRun(t *testing.T) {
	t.Helper()
	if p.run(); p[spec.Server].err != nil || p[spec.Client].err != nil {
		t.Fatalf("server: %v\nclient: %v", p[spec.Server].err, p[spec.Client].err)
	}
}

// beforeRound calls f when the side has prepared its nth round, and before that
// round starts. The first is the warm-up.
func (s *side) beforeRound(n uint64, f func()) {
	s.beforeWrite = func(msg []byte) {
		if len(msg) == noteSize && perftest.Stage(msg[0]) == perftest.StageReady && s.Rounds == n {
			f()
		}
	}
}

// poseAsPerftest hides each side's mark from the other.
func (p pair) poseAsPerftest() {
	for _, s := range p {
		s.beforeWrite = func(msg []byte) {
			if len(msg) == versionSize {
				clear(msg[len("6.06"):])
			}
		}
	}
}

func (s *side) document(t *testing.T) report.Document {
	t.Helper()
	var doc report.Document
	if err := json.Unmarshal(s.results.Bytes(), &doc); err != nil {
		t.Fatalf("%v in %q", err, &s.results)
	}
	return doc
}
