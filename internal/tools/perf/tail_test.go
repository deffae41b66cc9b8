package perf

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMergeAndBins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts, whole := new([3]histogram), new(histogram) // the first part stays empty
	var samples []time.Duration
	for i := range 2000 {
		d := time.Duration(50 + random.Int64N(1<<(i%20)))
		parts[1+i%2].record(d)
		whole.record(d)
		samples = append(samples, d)
	}
	merged := new(histogram)
	for _, i := range []int{0, 1, 0, 2} {
		merged.merge(&parts[i])
	}
	if *merged != *whole {
		t.Errorf("merged to %+v, want %+v", merged.summary(1), whole.summary(1))
	}
	slices.Sort(samples)
	seen := 0
	for _, b := range merged.bins(2) {
		seen += int(b.Count)
		if want, _ := slices.BinarySearch(samples, time.Duration(2*b.Max)+1); seen != want {
			t.Errorf("%d samples up to %v, want %d", seen, b.Max, want)
		}
	}
	if seen != len(samples) {
		t.Errorf("the bins hold %d samples", seen)
	}
}

func TestChart(t *testing.T) {
	const want = `
   up to [usec]      samples percentile  log(samples)
          0.100          999    99.9000  ########################################
          1.000            0    99.9000
         10.000            1   100.0000  #####

`
	if got := chart([]bin{{100, 999}, {1000, 0}, {10000, 1}}); got != want {
		t.Errorf("got%s", got)
	}
}

func TestThreadsAddUp(t *testing.T) {
	for _, command := range slices.Concat(
		commands(latencyTests, "-n 30 -rate 20000", "-D 0.01 -rate 1"),
		commands("send_lat read_lat atomic_lat", "-n 140 -timestamps -verify", "-D 0.01 -timestamps -e"),
	) {
		t.Run(command, func(t *testing.T) {
			command += " -threads 3 -histogram -json"
			p := newPair(t, command, command)
			p.mustRun(t)
			checkDocument(t, p[client])
			all := p[client].document(t).Results[0]
			var messages, binned count
			var most nanoseconds
			for _, thread := range all.Threads {
				messages, most = messages+thread.Iterations, max(most, thread.Latencies.Max)
			}
			for _, b := range all.Histogram {
				binned += b.Count
			}
			if len(all.Threads) != 3 || messages != all.Iterations || binned != messages || most != all.Latencies.Max {
				t.Errorf("got %s", &p[client].results)
			}
			if got := p[server].document(t).Results; len(got) > 0 {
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
	if !table.Match(p[client].results.Bytes()) {
		t.Errorf("got\n%s", &p[client].results)
	}
}

func TestRateIsNotExceeded(t *testing.T) {
	const command = "read_lat -n 21 -threads 2 -rate 2000 -json"
	p := newPair(t, command, command)
	p.mustRun(t)
	if got := p[client].document(t).Results[0].MsgsPerSec; got > 2100 { // 42 in 20 ms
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
			got := p[client].document(t).Results[0]
			runs = float64(got.Latencies.Mean) / 1e9 * float64(got.MsgsPerSec)
			if got := p[client].notices.String(); !strings.Contains(got, "of the 1000000000 requests a second") {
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
		ctx, cancel := context.WithCancel(p[client].ctx)
		terminal := &countWatcher{seen: cancel}
		p[client].ctx, p[client].out.Progress, p[client].meterInterval = ctx, terminal, 5*time.Millisecond
		p.run()
		cancel()
		if !regexp.MustCompile(`\r\x1b\[K \d+ bytes: \w+, \d+%, \d+ messages\r\x1b\[K$`).Match(terminal.Bytes()) {
			t.Errorf("%s: got %q (%v)", command, terminal, p[client].err)
		}
	}
}

func TestProgressDisturbsNothing(t *testing.T) {
	for _, command := range append(commands(allTests, "-n 300 -json"), "send_lat -n 30 -rate 10000 -json") {
		p := newPair(t, command, command)
		for _, s := range p {
			s.out.Progress, s.meterInterval = io.Discard, 10*time.Microsecond
		}
		p.mustRun(t)
		checkDocument(t, p[client])
	}
}
