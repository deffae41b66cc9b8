package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// The columns are perftest's, so that scripts which read its table can read ours.
const (
	rule           = "---------------------------------------------------------------------------------------\n"
	bandwidthHeads = " #bytes     #iterations    BW peak[%[1]s/sec]    BW average[%[1]s/sec]   MsgRate[Mpps]\n"
	latencyHeads   = " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec]\n"
	durationHeads  = " #bytes        #iterations       t_avg[usec]    tps average\n"
)

func (p *Printer) title() string {
	title := p.Opts.Test.Verb.Traits().Title
	switch {
	case p.Opts.Test.Kind == spec.Latency:
		return title + " Latency Test"
	case p.Opts.Bidirectional:
		return title + " Bidirectional BW Test"
	}
	return title + " BW Test"
}

func (p *Printer) columns() string {
	switch o := p.Opts; {
	case o.Test.Kind == spec.Bandwidth && o.Gbits:
		return fmt.Sprintf(rule+bandwidthHeads, "Gb")
	case o.Test.Kind == spec.Bandwidth:
		return fmt.Sprintf(rule+bandwidthHeads, "MB")
	case !o.Samples(p.Role):
		return ""
	case showsOnlyMean(o):
		return rule + durationHeads
	}
	return rule + latencyHeads
}

// showsOnlyMean reports whether the table is the short one that perftest has for -D. The
// flags that it lacks are given for the percentiles.
func showsOnlyMean(o *spec.Options) bool {
	return o.Duration > 0 && o.Threads == 1 && !o.TimesEach() && !o.Histogram
}

// tableRows has the size's row, and under it each thread's and the histogram.
func (p *Printer) tableRows(res Result) string {
	text := p.tableRow(fmt.Sprint(res.Size), res)
	for i, thread := range res.Threads {
		thread.Size = res.Size
		text += p.tableRow(fmt.Sprintf("  t%d", i+1), thread)
	}
	return text + chart(res.bins)
}

const usec = 1000

func (p *Printer) tableRow(label string, res Result) string {
	o := p.Opts
	if o.Test.Kind == spec.Bandwidth {
		c, s := res.Flows[spec.Client], res.Flows[spec.Server]
		peak, rate := c.PeakRate()+s.PeakRate(), c.Rate()+s.Rate()
		return fmt.Sprintf(" %-10s %-14d %-18.2f %-20.2f %.6f\n", label, res.Messages(),
			Bandwidth(peak, res.Size, o.Gbits), Bandwidth(rate, res.Size, o.Gbits), rate/1e6)
	}
	// Three decimals, where perftest has two: shared memory takes under 0.1 µs.
	own, l := res.Flows[p.Role], res.Latencies
	if showsOnlyMean(o) {
		return fmt.Sprintf(" %-13s %-17d %-14.3f %.2f\n", label, own.Messages, l.Mean/usec, own.Rate())
	}
	return fmt.Sprintf(" %-7s %-13d %-14.3f %-12.3f %-18.3f %-14.3f %-15.3f %-22.3f %.3f\n", label, own.Messages,
		l.Min/usec, l.Max/usec, l.P50/usec, l.Mean/usec, l.stdev/usec, l.P99/usec, l.P999/usec)
}

const (
	maxBins  = 20
	barWidth = 40
)

// chart draws bars that grow with the logarithm of the count, so that a tail shows.
func chart(bins []Bin) string {
	if len(bins) == 0 {
		return ""
	}
	var total, tallest, seen spec.Count
	for _, b := range bins {
		total, tallest = total+b.Count, max(tallest, b.Count)
	}
	text := fmt.Sprintf("\n %14s %12s %10s  log(samples)\n", "up to [usec]", "samples", "percentile")
	for _, b := range bins {
		seen += b.Count
		bar := strings.Repeat("#", int(math.Ceil(barWidth*(math.Log1p(float64(b.Count))/math.Log1p(float64(tallest))))))
		row := fmt.Sprintf(" %14.3f %12d %10.4f  %s", b.Max/usec, b.Count, 100*float64(seen)/float64(total), bar)
		text += strings.TrimRight(row, " ") + "\n"
	}
	return text + "\n"
}
