package perf

import (
	"strings"
	"testing"
	"time"
)

func TestTableRow(t *testing.T) {
	oneWay := flow{messages: 1000, elapsed: time.Second, peak: 2000}
	lossy := flow{messages: 1000, lost: 500, elapsed: time.Second, peak: 2000}
	lat := &latencies{Min: 61, P50: 70, P99: 90, P999: 150, Max: 2500, Mean: 75, stdev: 5}
	for _, c := range []struct {
		command string
		res     result
		want    string
	}{
		{"write_bw", result{size: 1 << 20, flows: [2]flow{client: oneWay}}, "1048576 1000 2000.00 1000.00 0.001000"},
		{"write_bw -report_gbits", result{size: 1e6, flows: [2]flow{client: oneWay}}, "1000000 1000 16.00 8.00 0.001000"},
		{"write_bw -b", result{size: 1 << 20, flows: [2]flow{oneWay, oneWay}}, "1048576 1000 4000.00 2000.00 0.002000"},
		{"send_bw -c UC", result{size: 1 << 20, flows: [2]flow{client: lossy}}, "1048576 1000 500.00 500.00 0.000500"},
		{"send_lat", result{size: 8, flows: [2]flow{client: oneWay}, latencies: lat}, "8 1000 0.061 2.500 0.070 0.075 0.005 0.090 0.150"},
		{"send_lat -D 1", result{size: 8, flows: [2]flow{client: oneWay}, latencies: lat}, "8 1000 0.075 1000.00"},
	} {
		o := optionsOf(t, c.command)
		e := end{opts: &o, role: client}
		if got := strings.Join(strings.Fields(e.tableRows(c.res)), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.command, got, c.want)
		}
	}
}
