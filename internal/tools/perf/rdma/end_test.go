package rdma

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/test/perfkit"
)

// commands returns each test with each set of flags.
func commands(tests string, flags ...string) []string {
	var list []string
	for _, test := range strings.Fields(tests) {
		for _, f := range flags {
			list = append(list, strings.TrimSpace(test+" "+f))
		}
	}
	return list
}

const (
	bandwidthTests = "send_bw write_bw read_bw atomic_bw"
	latencyTests   = "send_lat write_lat read_lat atomic_lat"
	allTests       = bandwidthTests + " " + latencyTests
)

// checkDocument wants an entry for each size and direction, with sane figures.
func checkDocument(t *testing.T, s *side) {
	t.Helper()
	o, doc := s.Opts, s.document(t)
	want, _ := o.Sizes(int(s.Exchange.MTU))
	if o.Bidirectional {
		want = slices.Sorted(slices.Values(slices.Repeat(want, 2)))
	}
	var sizes []int
	for _, e := range doc.Results {
		sizes = append(sizes, e.Bytes)
		if e.Iterations == 0 || o.Duration == 0 && e.Iterations != spec.Count(o.Iterations*o.AllQPs()) {
			t.Errorf("%v: %d iterations", s.Role, e.Iterations)
		}
		if !o.Lossy() && e.MsgsPerSec <= 0 || e.BytesPerSec != float64(e.MsgsPerSec)*float64(e.Bytes) {
			t.Errorf("%v: %v messages and %v bytes a second", s.Role, e.MsgsPerSec, e.BytesPerSec)
		}
		l := e.Latencies
		if (l != nil) != (o.Test.Kind == spec.Latency) {
			t.Fatalf("%v: latencies are %v", s.Role, l)
		}
		if l != nil && e.Iterations > spec.Count(o.Threads) && (l.Max <= 0 || !slices.IsSorted([]spec.Nanoseconds{l.Min, l.P50, l.P99, l.P999, l.Max})) {
			t.Errorf("%v: latencies are %+v", s.Role, *l)
		}
	}
	if !slices.Equal(sizes, want) || doc.Test != o.Test.String() || doc.Device != "roce_lo" || doc.Path != "shm" {
		t.Errorf("%v: got %+v, want the sizes %v", s.Role, doc, want)
	}
}

func TestRuns(t *testing.T) {
	for _, command := range slices.Concat(
		commands(allTests, "-n 140", "-n 140 -verify", "-n 20 -memory reg", "-n 20 -memory reg -verify", "-D 0.02", "-D 0.02 -verify"),
		commands(bandwidthTests, "-n 50 -b", "-n 150 -s 8 -b -q 3 -verify", "-D 0.02 -b -q 2", "-n 1000 -l 32", "-n 9 -t 1"),
		commands("send_bw write_bw read_bw",
			"-s 8 -n 999 -l 7 -t 20 -Q 100", "-s 8 -n 999 -l 32 -Q 4 -verify", "-s 1 -D 0.02 -l 32", "-s 4099 -n 50 -m 256 -verify"),
		commands("send_bw write_lat", "-n 5 -s 12000003 -verify"), // two slots fill the budget
		commands("send_bw write_lat", "-a -n 5"),
		commands("send_bw send_lat read_bw read_lat atomic_bw atomic_lat", "-n 140 -e", "-D 0.02 -e"),
		commands("send_bw send_lat", "-n 20 -r 1", "-n 20 -r 3 -verify", "-n 140 -c UD", "-n 140 -c UD -verify", "-n 5 -c UD -a -m 256", "-D 0.02 -c UD"),
		commands("send_bw send_lat write_bw write_lat", "-n 140 -c UC", "-n 140 -c UC -verify", "-n 20 -s 13 -I 0 -verify", "-n 5 -s 100003 -verify"),
		commands("send_bw", "-n 2000 -c UD -b -q 2 -r 8"),
		commands(allTests, "-n 140 -s 8 -threads 3 -verify", "-D 0.02 -threads 3"),
		commands("send_bw write_bw", "-n 50 -threads 2 -b", "-D 0.02 -threads 5 -b -s 8", "-n 50 -threads 2 -c UC"),
		commands("write_lat", "-n 300 -s 1", "-n 20 -s 8"),
	) {
		t.Run(command, func(t *testing.T) {
			p := newPair(t, command+" -json", command+" -json")
			p.mustRun(t)
			checkDocument(t, p[spec.Client])
			if o := p[spec.Server].Opts; o.Test.Kind == spec.Bandwidth {
				if got, want := p[spec.Server].results.String(), p[spec.Client].results.String(); got != want {
					t.Errorf("the server has %s, and the client %s", got, want)
				}
			} else if o.Test.PingPong() {
				checkDocument(t, p[spec.Server])
			}
		})
	}
}

func TestRunsWithoutExtension(t *testing.T) {
	for _, command := range slices.Concat(commands(allTests, "-n 20"), commands(bandwidthTests, "-n 20 -b -q 2"), commands("send_lat", "-n 5 -c UD -a")) {
		t.Run(command, func(t *testing.T) {
			p := newPair(t, command+" -json", command+" -json")
			p.poseAsPerftest()
			p.mustRun(t)
			for _, s := range p {
				if s.Exchange.Weft {
					t.Errorf("the %v saw the mark", s.Role)
				}
				if o := s.Opts; o.Test.Kind == spec.Bandwidth || o.Posts(s.Role) {
					checkDocument(t, s)
				}
			}
		})
	}
}

// perftest's write_lat hangs up without a word when its time is over.
func TestWriteLatOutlastsPerftest(t *testing.T) {
	const command = "write_lat -D 0.02 -json"
	p := newPair(t, command, command)
	p.poseAsPerftest()
	p.mustRun(t)
	if got, want := p[spec.Client].document(t).Results[0].Iterations, p[spec.Server].document(t).Results[0].Iterations; got != want {
		t.Errorf("the client answered %d turns of %d", got, want)
	}
}

func TestTimedLoopsDoNotAllocate(t *testing.T) {
	allocations := func(command string) float64 {
		var before, after runtime.MemStats
		p := newPair(t, command, command)
		runtime.ReadMemStats(&before)
		p.mustRun(t)
		runtime.ReadMemStats(&after)
		return float64(after.Mallocs - before.Mallocs)
	}
	for _, command := range append(commands("send_bw write_bw read_bw atomic_bw read_lat", "-s 8"), "read_lat -threads 2 -rate 1000000000 -timestamps") {
		if few, many := allocations(command+" -n 1000"), allocations(command+" -n 21000"); many > few+2000 {
			t.Errorf("%s: 20,000 more messages took %v more allocations", command, many-few)
		}
	}
}

func TestEndsMayTuneDifferently(t *testing.T) {
	p := newPair(t, "send_bw -n 300 -c UD -verify -r 5 -m 512 -memory reg -e -json", "send_bw -n 300 -c UD -verify -l 8 -json")
	p.mustRun(t)
	checkDocument(t, p[spec.Client])
	if got := p[spec.Client].document(t).Results[0].Bytes; got != 512 || p[spec.Client].notices.Len() > 0 {
		t.Errorf("sent %d bytes, and noticed %q; want the smaller MTU, and no loss", got, &p[spec.Client].notices)
	}
}

func TestDisagreementIsNamed(t *testing.T) {
	for other, parts := range map[string][]string{
		"write_bw":           {"the test", `"send_bw"`, `"write_bw"`},
		"send_bw -s 8":       {"-s", `"8"`, `"65536"`},
		"send_bw -a":         {"-a", `"all"`},
		"send_bw -c UC":      {"-c", `"UC"`, `"RC"`},
		"send_bw -n 7":       {`"-n 7"`, `"-n 1000"`},
		"send_bw -D 2":       {`"-D 2"`},
		"send_bw -threads 2": {"--threads is"},
		"send_bw -q 2":       {"-q is"},
		"send_bw -b -verify": {"-b is", "--verify is"},
	} {
		t.Run(other, func(t *testing.T) {
			p := newPair(t, "send_bw", other)
			p.run()
			for _, s := range p {
				perfkit.WantError(t, s.err, append(parts, "at the "+s.Role.Other().String())...)
			}
		})
	}
}

// One bit of a source is flipped after it is filled, as a faulty device would
// deliver it. With --verify that is in neither the first message nor the last.
func TestCorruptionIsFound(t *testing.T) {
	for _, command := range slices.Concat(
		commands("send_bw write_bw read_bw send_lat write_lat read_lat", "-n 20 -s 1001", "-n 20 -s 1001 -verify", "-n 20 -s 8 -verify"),
		commands("atomic_bw atomic_lat", "-n 20", "-n 20 -verify"),
		commands("send_bw write_bw", "-n 20 -s 1001 -c UC", "-n 20 -s 1001 -c UC -verify", "-n 20 -s 1001 -q 2 -b"),
		commands("send_bw", "-n 20 -s 1001 -c UD -verify", "-n 20 -s 1001 -threads 3"),
	) {
		t.Run(command, func(t *testing.T) {
			p := newPair(t, command, command)
			o := p[spec.Client].Opts
			supplier, checking := p[spec.Client], p[spec.Server]
			if o.Test.Fetches() {
				supplier, checking = checking, supplier
			}
			supplier.beforeRound(2, func() {
				r, slot := checker{queues: supplier.threads[o.Threads-1], size: o.MessageSize()}, 0
				if o.Verify && o.Test.Verb != spec.Atomic {
					slot = 7
				}
				r.source(o.QPs-1, slot)[r.size/2] ^= 0x10
			})
			p.run()
			if !errors.Is(checking.err, harness.ErrWrongData) || supplier.err == nil {
				t.Errorf("the checking end gave %v, and the other %v", checking.err, supplier.err)
			}
			if o.Test.Verb == spec.Atomic && !errors.Is(supplier.err, harness.ErrWrongData) {
				t.Errorf("the counter's owner gave %v", supplier.err)
			}
		})
	}
}

// deafen makes the server's QP drop all that comes after the warm-up.
func deafen(t *testing.T, p pair) {
	p[spec.Server].beforeRound(2, func() {
		if err := p[spec.Server].threads[0].lanes[0].qp.ToReset(); err != nil {
			t.Error(err)
		}
	})
}

func TestLossIsReported(t *testing.T) {
	for _, command := range []string{"send_bw -c UD", "send_bw -c UD -e", "send_bw -c UC -verify", "write_bw -c UC -verify"} {
		t.Run(command, func(t *testing.T) {
			command += " -n 20 -s 100 -json"
			p := newPair(t, command, command)
			deafen(t, p)
			p.mustRun(t)
			for _, s := range p {
				if !strings.HasPrefix(s.notices.String(), "20 of the client's 20 messages of 100 bytes were lost") || s.document(t).Results[0].MsgsPerSec != 0 {
					t.Errorf("the %v printed %q and %q", s.Role, &s.notices, &s.results)
				}
			}
		})
	}
}

func TestLossEndsPingPong(t *testing.T) {
	p := newPair(t, "send_lat -c UD -n 20", "send_lat -c UD -n 20")
	deafen(t, p)
	p[spec.Client].beforeRound(1, func() { p[spec.Client].LossTimeout = 50 * time.Millisecond })
	p.run()
	perfkit.WantError(t, p[spec.Client].err, "a message was lost after 0 round trips")
	if !errors.Is(p[spec.Server].err, perftest.ErrPeerGone) {
		t.Errorf("the server gave %v", p[spec.Server].err)
	}
}

func TestCancelStopsBothEnds(t *testing.T) {
	for _, command := range append(commands(allTests, "-D 1000"), "send_bw -n 2000000000 -e", "write_bw -n 2000000000 -b",
		"send_lat -D 1000 -threads 3", "read_bw -D 1000 -threads 3", "write_lat -D 1000 -rate 1") {
		for _, stopped := range []spec.Role{spec.Server, spec.Client} {
			t.Run(command+"/"+stopped.String(), func(t *testing.T) {
				p := newPair(t, command, command)
				ctx, cancel := context.WithCancel(p[stopped].ctx)
				defer cancel()
				p[stopped].ctx = ctx
				p[stopped].beforeRound(2, func() { time.AfterFunc(5*time.Millisecond, cancel) })
				p.run()
				if own, other := p[stopped].err, p[stopped.Other()].err; !errors.Is(own, context.Canceled) || !errors.Is(other, perftest.ErrPeerGone) {
					t.Errorf("the stopped end gave %v, and the other %v", own, other)
				}
			})
		}
	}
}
