package perf

import (
	"fmt"
	"strings"
)

// The columns are perftest's, so that scripts which read its table can read ours.
const (
	rule           = "---------------------------------------------------------------------------------------\n"
	bandwidthHeads = " #bytes     #iterations    BW peak[%[1]s/sec]    BW average[%[1]s/sec]   MsgRate[Mpps]\n"
	latencyHeads   = " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec]\n"
	addressLines   = " local address: %v\n remote address: %v\n"
	durationHeads  = " #bytes        #iterations       t_avg[usec]    tps average\n"
)

func (e *end) tableHead(settings []term, addresses string) string {
	var b strings.Builder
	b.WriteString(rule + strings.Repeat(" ", 20) + e.title() + "\n")
	for _, s := range settings {
		fmt.Fprintf(&b, " %-16s: %s\n", s.name, s.value)
	}
	b.WriteString(rule + addresses)
	switch o := e.opts; {
	case o.Test.Kind == Bandwidth && o.Gbits:
		fmt.Fprintf(&b, rule+bandwidthHeads, "Gb")
	case o.Test.Kind == Bandwidth:
		fmt.Fprintf(&b, rule+bandwidthHeads, "MB")
	case !o.samples(e.role):
	case o.showsOnlyMean():
		b.WriteString(rule + durationHeads)
	default:
		b.WriteString(rule + latencyHeads)
	}
	return b.String()
}

func (e *end) title() string {
	title := verbTraits[e.opts.Test.Verb].title
	switch {
	case e.opts.Test.Kind == Latency:
		return title + " Latency Test"
	case e.opts.Bidirectional:
		return title + " Bidirectional BW Test"
	}
	return title + " BW Test"
}

func (e *end) settings() []term {
	o, t := e.opts, e.tuning
	var list []term
	add := func(applies bool, name, value string) {
		if applies {
			list = append(list, term{name, value})
		}
	}
	streams := o.Test.Kind == Bandwidth && o.posts(e.role)
	add(true, "Device", e.device)
	add(o.DevicePort != 1, "Port", fmt.Sprint(o.DevicePort))
	add(e.path() != "", "Path", string(e.path()))
	add(true, "Number of qps", fmt.Sprint(o.allQPs()))
	add(o.Threads > 1, "Threads", fmt.Sprint(o.Threads))
	add(o.Rate > 0, "Rate", fmt.Sprintf("%d[1/sec]", o.Rate))
	add(o.Timestamps, "Timestamps", "the completions'")
	add(true, "Connection type", o.Connection.String())
	add(streams, "TX depth", fmt.Sprint(t.txDepth))
	add(t.rxDepth > 0, "RX depth", fmt.Sprint(t.rxDepth))
	add(streams && o.PostList > 1, "Post List", fmt.Sprint(o.PostList))
	add(streams, "CQ Moderation", fmt.Sprint(t.cqMod))
	add(true, "Mtu", fmt.Sprintf("%d[B]", e.x.mtu))
	add(true, "GID index", fmt.Sprint(o.GIDIndex))
	add(o.TrafficClass != 0, "Traffic class", fmt.Sprint(o.TrafficClass))
	add(o.Multicast, "Multicast group", o.group(server).String())
	add(o.CM, "rdma_cm QPs", "ON")
	add(!o.Test.fetches(), "Max inline data", fmt.Sprintf("%d[B]", t.inline))
	add(o.Test.fetches(), "Outstand reads", fmt.Sprint(t.reads))
	add(true, "Memory", string(o.Memory))
	add(o.Verify, "Data check", "every byte")
	add(!o.Verify && e.x.weft, "Data check", "a sample")
	add(!e.x.weft, "Data check", "none, as the peer is perftest")
	return list
}

func (e *end) addresses() string {
	var b strings.Builder
	for i, own := range e.x.own {
		fmt.Fprintf(&b, addressLines, e.address(own), e.address(e.theirs[i]))
	}
	return b.String()
}

func (e *end) address(k key) string {
	text := fmt.Sprintf("GID %v QPN %#06x PSN %#06x", k.gid, k.qpn, k.psn)
	if k.lid != 0 {
		text = fmt.Sprintf("LID %#04x %s", k.lid, text)
	}
	if e.opts.Test.Verb != Send {
		text += fmt.Sprintf(" RKey %#08x VAddr %#014x", k.rkey, k.addr)
	}
	return text
}

// showsOnlyMean reports whether the table is the short one that perftest has for -D. The
// flags that it lacks are given for the percentiles.
func (o *Options) showsOnlyMean() bool {
	return o.Duration > 0 && o.Threads == 1 && !o.timesEach() && !o.Histogram
}

// tableRows has the size's row, and under it each thread's and the histogram.
func (e *end) tableRows(res result) string {
	text := e.tableRow(fmt.Sprint(res.size), res)
	for i, thread := range res.threads {
		thread.size = res.size
		text += e.tableRow(fmt.Sprintf("  t%d", i+1), thread)
	}
	return text + chart(res.bins)
}

const usec = 1000

func (e *end) tableRow(label string, res result) string {
	o := e.opts
	if o.Test.Kind == Bandwidth {
		c, s := res.flows[client], res.flows[server]
		peak, rate := c.peakRate()+s.peakRate(), c.rate()+s.rate()
		return fmt.Sprintf(" %-10s %-14d %-18.2f %-20.2f %.6f\n", label, res.messages(),
			bandwidth(peak, res.size, o.Gbits), bandwidth(rate, res.size, o.Gbits), rate/1e6)
	}
	// Three decimals, where perftest has two: shared memory takes under 0.1 µs.
	own, l := res.flows[e.role], res.latencies
	if o.showsOnlyMean() {
		return fmt.Sprintf(" %-13s %-17d %-14.3f %.2f\n", label, own.messages, l.Mean/usec, own.rate())
	}
	return fmt.Sprintf(" %-7s %-13d %-14.3f %-12.3f %-18.3f %-14.3f %-15.3f %-22.3f %.3f\n", label, own.messages,
		l.Min/usec, l.Max/usec, l.P50/usec, l.Mean/usec, l.stdev/usec, l.P99/usec, l.P999/usec)
}
