//go:build linux

package main

import (
	"fmt"
	"strconv"
)

// A size is a message's bytes.
type size int

const (
	kibi size = 1 << 10
	mebi size = 1 << 20
	// A message of workingSet walks through more memory than the caches hold, at both ends.
	// ucx_perftest has one buffer, so only by such a message can it be made to do the same.
	workingSet = 256 * mebi
	// Up to largestCounted, a table gives messages a second in place of bytes.
	largestCounted = kibi
)

var sizes = []size{8, 64, 256, kibi, 8 * kibi, 64 * kibi, mebi, workingSet}

func (s size) String() string {
	switch {
	case s >= mebi:
		return fmt.Sprintf("%dM", s/mebi)
	case s >= kibi:
		return fmt.Sprintf("%dK", s/kibi)
	}
	return s.digits()
}

func (s size) digits() string { return strconv.Itoa(int(s)) }

// A family is the curves that have one peer. A curve is a row that is run at each of the sizes.
type family struct {
	title, unit string
	scale       float64
	sizes       []size
	curves      []row
}

// Latency leaves out workingSet, where it would only repeat the bandwidth.
var families = []family{
	{"Latency of a send, one way", "ns", 1, sizes[:len(sizes)-1], []row{
		{"send_lat", "send_lat", "tag_lat", meanLatency, 1.4, 0.9, shm},
		{"send_lat_reg", "send_lat --memory reg", "tag_lat", meanLatency, 1.4, 0.9, shm},
		{"ib_send_lat", scripted + "run_send_lat", "tag_lat", meanLatency, 2, 1.1, shm},
	}},
	{"Bandwidth of sends, posted one at a time", "GB/s", 1e9, sizes, []row{
		{"send_bw", "send_bw", "tag_bw", byteRate, 0.8, 1.5, shm},
		{"send_bw_reg", "send_bw --memory reg", "tag_bw", byteRate, 0.8, 1.5, shm},
		{"ib_send_bw", scripted + "run_send_bw", "tag_bw", byteRate, 0.6, 1.2, shm},
	}},
}

// at returns the curve's point at a size.
func (r row) at(s size) row {
	r.name = fmt.Sprint(r.name, "/", s)
	switch {
	case r.isScripted():
		r.weft += " " + s.digits()
	case s == workingSet: // After -D the send queue would take seconds to drain.
		r.weft += " -n 5 -s " + s.digits()
	default:
		r.weft += " -D 0.2 -s " + s.digits()
	}
	r.peer += " " + s.digits()
	if r.statistic.unit == byteRate.unit && s <= largestCounted {
		r.statistic.unit, r.statistic.scale = messageRate.unit, messageRate.scale*float64(s)
	}
	return r
}

// sweep returns every point, with those that share a peer's runs next to each other.
func sweep() []row {
	var points []row
	for _, f := range families {
		for _, s := range f.sizes {
			for _, curve := range f.curves {
				points = append(points, curve.at(s))
			}
		}
	}
	return points
}
