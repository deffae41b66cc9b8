package report

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/test/perfkit"
)

func TestHistogramBuckets(t *testing.T) {
	for _, d := range []time.Duration{0, 1, 2047, 2048, 2049, 4097, time.Millisecond, time.Hour, math.MaxInt64} {
		bucket := bucketOf(d)
		floor := bucketFloor(bucket)
		if bucket >= len(Histogram{}.buckets) || floor > d || d-floor > d/1024 || d < 2048 && floor != d {
			t.Errorf("%d falls in bucket %d, which starts at %d", d, bucket, floor)
		}
	}
}

func TestHistogramSummary(t *testing.T) {
	var h Histogram
	for d := time.Duration(2000); d > 0; d -= 2 {
		h.Record(d)
	}
	got := *h.summary(2)
	got.stdev = spec.Nanoseconds(math.Round(float64(got.stdev)))
	if want := (Latencies{Min: 1, P50: 500, P99: 990, P999: 999, Max: 1000, Mean: 500.5, stdev: 289}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMergeAndBins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts, whole := new([3]Histogram), new(Histogram) // the first part stays empty
	var samples []time.Duration
	for i := range 2000 {
		d := time.Duration(50 + random.Int64N(1<<(i%20)))
		parts[1+i%2].Record(d)
		whole.Record(d)
		samples = append(samples, d)
	}
	merged := new(Histogram)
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
	if got := chart([]Bin{{100, 999}, {1000, 0}, {10000, 1}}); got != want {
		t.Errorf("got%s", got)
	}
}

func TestTableRow(t *testing.T) {
	oneWay := Flow{Messages: 1000, Elapsed: time.Second, Peak: 2000}
	lossy := Flow{Messages: 1000, Lost: 500, Elapsed: time.Second, Peak: 2000}
	lat := &Latencies{Min: 61, P50: 70, P99: 90, P999: 150, Max: 2500, Mean: 75, stdev: 5}
	for _, c := range []struct {
		command string
		res     Result
		want    string
	}{
		{"write_bw", Result{Size: 1 << 20, Flows: [2]Flow{spec.Client: oneWay}}, "1048576 1000 2000.00 1000.00 0.001000"},
		{"write_bw -report_gbits", Result{Size: 1e6, Flows: [2]Flow{spec.Client: oneWay}}, "1000000 1000 16.00 8.00 0.001000"},
		{"write_bw -b", Result{Size: 1 << 20, Flows: [2]Flow{oneWay, oneWay}}, "1048576 1000 4000.00 2000.00 0.002000"},
		{"send_bw -c UC", Result{Size: 1 << 20, Flows: [2]Flow{spec.Client: lossy}}, "1048576 1000 500.00 500.00 0.000500"},
		{"send_lat", Result{Size: 8, Flows: [2]Flow{spec.Client: oneWay}, Latencies: lat}, "8 1000 0.061 2.500 0.070 0.075 0.005 0.090 0.150"},
		{"send_lat -D 1", Result{Size: 8, Flows: [2]Flow{spec.Client: oneWay}, Latencies: lat}, "8 1000 0.075 1000.00"},
	} {
		o := perfkit.OptionsOf(t, c.command)
		e := Printer{Opts: &o, Role: spec.Client}
		if got := strings.Join(strings.Fields(e.tableRows(c.res)), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.command, got, c.want)
		}
	}
}
