package rdma

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
)

func TestThreadsAddUp(t *testing.T) {
	for _, command := range slices.Concat(
		commands(latencyTests, "-n 30 -rate 20000", "-D 0.01 -rate 1"),
		commands("send_lat read_lat atomic_lat", "-n 140 -timestamps -verify", "-D 0.01 -timestamps -e"),
	) {
		t.Run(command, func(t *testing.T) {
			command += " -threads 3 -histogram -json"
			p := newPair(t, command, command)
			p.mustRun(t)
			checkDocument(t, p[spec.Client])
			all := p[spec.Client].document(t).Results[0]
			var messages, binned spec.Count
			var most spec.Nanoseconds
			for _, thread := range all.Threads {
				messages, most = messages+thread.Iterations, max(most, thread.Latencies.Max)
			}
			for _, b := range all.Histogram {
				binned += b.Count
			}
			if len(all.Threads) != 3 || messages != all.Iterations || binned != messages || most != all.Latencies.Max {
				t.Errorf("got %s", &p[spec.Client].results)
			}
			if got := p[spec.Server].document(t).Results; len(got) > 0 {
				t.Errorf("the server reports %+v", got)
			}
		})
	}
}

func TestThreadRows(t *testing.T) {
	const command = "read_lat -D 0.01 -threads 2 -timestamps -histogram"
	p := newPair(t, command, command)
	p.mustRun(t)
	table := regexp.MustCompile(`99.9% percentile\[usec\]\n 2( +[\d.]+){8}\n   t1( +[\d.]+){8}\n   t2( +[\d.]+){8}\n\n +up to`)
	if !table.Match(p[spec.Client].results.Bytes()) {
		t.Errorf("got\n%s", &p[spec.Client].results)
	}
}

func TestRateIsNotExceeded(t *testing.T) {
	const command = "read_lat -n 21 -threads 2 -rate 2000 -json"
	p := newPair(t, command, command)
	p.mustRun(t)
	if got := p[spec.Client].document(t).Results[0].MsgsPerSec; got > 2100 { // 42 in 20 ms
		t.Errorf("%v requests a second", got)
	}
}

// No device keeps up with this rate, so each request waits for all before it. Without the
// waits the samples would add up to the run's length at most. The test forgives a run
// whose last moments a busy host has stretched.
func TestRateCountsWaiting(t *testing.T) {
	for _, command := range append(commands(latencyTests, ""), "send_lat -timestamps") {
		command += " -n 200 -rate 1000000000 -json"
		var runs float64 // the sum of the samples, in lengths of the run
		for try := 0; try < 20 && runs < 2; try++ {
			p := newPair(t, command, command)
			p.mustRun(t)
			got := p[spec.Client].document(t).Results[0]
			runs = float64(got.Latencies.Mean) / 1e9 * float64(got.MsgsPerSec)
			if got := p[spec.Client].notices.String(); !strings.Contains(got, "of the 1000000000 requests a second") {
				t.Errorf("%s: the notice is %q", command, got)
			}
		}
		if runs < 2 {
			t.Errorf("%s: the samples add up to %.2f times the run", command, runs)
		}
	}
}

// countWatcher is a terminal that calls seen once a line has a count.
type countWatcher struct {
	bytes.Buffer
	seen func()
}

func (w *countWatcher) Write(line []byte) (int, error) {
	if bytes.HasSuffix(line, []byte(" messages")) {
		w.seen()
	}
	return w.Buffer.Write(line)
}

func TestProgress(t *testing.T) {
	for _, command := range commands("send_bw write_lat read_lat", "-n 2000000000", "-n 2000000000 -threads 2 -verify") {
		p := newPair(t, command, command)
		ctx, cancel := context.WithCancel(p[spec.Client].ctx)
		terminal := &countWatcher{seen: cancel}
		p[spec.Client].ctx, p[spec.Client].Out.Progress, p[spec.Client].Meter.Interval = ctx, terminal, 5*time.Millisecond
		p.run()
		cancel()
		if !regexp.MustCompile(`\r\x1b\[K \d+ bytes: \w+, \d+%, \d+ messages\r\x1b\[K$`).Match(terminal.Bytes()) {
			t.Errorf("%s: got %q (%v)", command, terminal, p[spec.Client].err)
		}
	}
}

func TestProgressDisturbsNothing(t *testing.T) {
	for _, command := range append(commands(allTests, "-n 300 -json"), "send_lat -n 30 -rate 10000 -json") {
		p := newPair(t, command, command)
		for _, s := range p {
			s.Out.Progress, s.Meter.Interval = io.Discard, 10*time.Microsecond
		}
		p.mustRun(t)
		checkDocument(t, p[spec.Client])
	}
}
