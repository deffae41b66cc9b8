// Package rdma is weft perf's tests of sends, writes, reads and atomics: perftest's eight.
//
// Each size is measured in rounds (measure.go). A round fills the buffers, runs a timed loop
// (bandwidth.go, latency.go, paced.go), and then checks what landed (check.go). A plain test
// is one long round in which a QP's messages share one slot of memory. With
// --verify it is many short rounds in which each message has a slot to itself. So
// the timed loops are the same in both, and never look at the data. Each thread has
// queues and rounds of its own (team.go).
package rdma

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/host"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// End is the server or the client of a verbs test.
type End struct {
	*harness.End
	tuning      tuning
	managed     managed
	threads     []*queues
	own, theirs []perftest.Key
}

// Open finds what the device cannot do, before a peer is involved. The caller closes the end,
// even after a failure.
func (e *End) Open() error {
	e.Converse = e.converse
	if e.Opts.CM && e.Opts.Device == "" {
		return nil // The route will choose a device.
	}
	if err := e.OpenDevice(); err != nil {
		return err
	}
	return e.fitDevice()
}

// fitDevice checks the options against the device, and derives what depends on it.
func (e *End) fitDevice() (err error) {
	o, info := e.Opts, e.Info
	if err := o.CheckDevice(info); err != nil {
		return err
	}
	e.MTU = info.Ports[o.DevicePort-1].MTU
	if o.MTU != spec.Auto {
		e.MTU = min(e.MTU, verbs.MTU(o.MTU))
	}
	if _, err := o.Sizes(int(e.MTU)); err != nil {
		return err
	}
	e.tuning, err = tune(o, e.Role, info)
	return err
}

func (e *End) converse(ctx context.Context) error {
	o, x := e.Opts, e.Exchange
	sizes, err := o.Sizes(int(x.MTU))
	if err != nil {
		return err
	}
	largest := sizes[len(sizes)-1]
	if err := e.setUp(ctx, newLayout(o, largest, x.Cycle)); err != nil {
		return err
	}
	if err := e.Out.Begin(e.settings(), e.addresses()); err != nil {
		return err
	}

	x.Timeout = e.Patience(largest)
	var last report.Result
	measure := func(size int) (_ perftest.Report, err error) {
		last, err = e.measure(ctx, size)
		return perftest.ReportOf(last.Flows[e.Role], size, o.Gbits), err
	}
	if err := x.Play(sizes, measure, func(theirs *perftest.Report) error { return e.show(last, theirs) }); err != nil {
		return err
	}
	if err := e.Out.Finish(e.Info.Name, e.path()); err != nil {
		return err
	}
	if o.CM && e.Role == spec.Client && !x.Weft {
		e.managed.linger()
	}
	return nil
}

// show prints a result. Only a perftest peer's report adds anything to it.
func (e *End) show(res report.Result, theirs *perftest.Report) (err error) {
	if theirs != nil && !e.Exchange.Weft {
		res.Size = cmp.Or(res.Size, int(theirs.Size))
		res.Flows[e.Role.Other()], err = theirs.Flow()
		if err != nil {
			return err
		}
	}
	return e.Out.Show(res)
}

// setUp makes each thread's queues, and connects them to the peer's.
func (e *End) setUp(ctx context.Context, l layout) error {
	e.tuning.crowded = e.Opts.Threads > host.Cores()
	e.tuning.grants = e.tuning.credits && !e.Exchange.Weft
	for range e.Opts.Threads {
		q, err := newQueues(e.Dev, e.Opts, e.Role, e.tuning, l)
		if err != nil {
			return err
		}
		e.threads = append(e.threads, q)
	}
	if e.Opts.CM {
		if err := e.connectLanes(ctx); err != nil {
			return err
		}
	}
	for q, l := range e.lanes {
		e.own = append(e.own, q.key(l))
	}
	return e.Exchange.SetUp(e.own, func(theirs []perftest.Key) error {
		e.theirs = theirs
		for q, l := range e.lanes {
			l.peer, theirs = theirs[0], theirs[1:]
			if err := q.connect(ctx, l, e.Exchange.MTU); err != nil {
				return err
			}
		}
		return nil
	})
}

// lanes yields the lanes of all threads, each with its queues.
func (e *End) lanes(yield func(*queues, *lane) bool) {
	for _, q := range e.threads {
		for i := range q.lanes {
			if !yield(q, &q.lanes[i]) {
				return
			}
		}
	}
}

// path is the way to the peer. A UD QP can only name its way to this host.
func (e *End) path() verbs.Path {
	path := e.threads[0].lanes[0].qp.Path()
	if path == verbs.PathShm && e.Opts.Connection == verbs.UD && !isLocal(e.theirs[0].GID) {
		return verbs.PathRoCE
	}
	return path
}

func isLocal(gid verbs.GID) bool {
	devices, _ := verbs.Devices() // One is open, so they can be listed.
	return slices.ContainsFunc(devices, func(d verbs.DeviceInfo) bool { return slices.Contains(d.Ports[0].GIDs, gid) })
}

func (e *End) settings() (s report.Settings) {
	o, t := e.Opts, e.tuning
	streams := o.Test.Kind == spec.Bandwidth && o.Posts(e.Role)
	s.Add(true, "Device", e.Info.Name)
	s.Add(o.DevicePort != 1, "Port", fmt.Sprint(o.DevicePort))
	s.Add(e.path() != "", "Path", string(e.path()))
	s.Add(true, "Number of qps", fmt.Sprint(o.AllQPs()))
	s.Add(o.Threads > 1, "Threads", fmt.Sprint(o.Threads))
	s.Add(o.Rate > 0, "Rate", fmt.Sprintf("%d[1/sec]", o.Rate))
	s.Add(o.Timestamps, "Timestamps", "the completions'")
	s.Add(true, "Connection type", o.Connection.String())
	s.Add(streams, "TX depth", fmt.Sprint(t.txDepth))
	s.Add(t.rxDepth > 0, "RX depth", fmt.Sprint(t.rxDepth))
	s.Add(streams && o.PostList > 1, "Post List", fmt.Sprint(o.PostList))
	s.Add(streams, "CQ Moderation", fmt.Sprint(t.cqMod))
	s.Add(true, "Mtu", fmt.Sprintf("%d[B]", e.Exchange.MTU))
	s.Add(true, "GID index", fmt.Sprint(o.GIDIndex))
	s.Add(o.TrafficClass != 0, "Traffic class", fmt.Sprint(o.TrafficClass))
	s.Add(o.Multicast, "Multicast group", o.GroupOf(spec.Server).String())
	s.Add(o.CM, "rdma_cm QPs", "ON")
	s.Add(!o.Test.Fetches(), "Max inline data", fmt.Sprintf("%d[B]", t.inline))
	s.Add(o.Test.Fetches(), "Outstand reads", fmt.Sprint(t.reads))
	s.Add(true, "Memory", string(o.Memory))
	s.Add(o.Verify, "Data check", "every byte")
	s.Add(!o.Verify && e.Exchange.Weft, "Data check", "a sample")
	s.Add(!e.Exchange.Weft, "Data check", "none, as the peer is perftest")
	return s
}

func (e *End) addresses() string {
	var b strings.Builder
	for i, own := range e.own {
		b.WriteString(report.Addresses(e.address(own), e.address(e.theirs[i])))
	}
	return b.String()
}

func (e *End) address(k perftest.Key) string {
	text := fmt.Sprintf("GID %v QPN %#06x PSN %#06x", k.GID, k.QPN, k.PSN)
	if k.LID != 0 {
		text = fmt.Sprintf("LID %#04x %s", k.LID, text)
	}
	if e.Opts.Test.Verb != spec.Send {
		text += fmt.Sprintf(" RKey %#08x VAddr %#014x", k.RKey, k.Addr)
	}
	return text
}
