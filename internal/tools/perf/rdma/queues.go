package rdma

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/tools/perf/host"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// queues holds a thread's verbs objects. Closing their device frees them.
type queues struct {
	opts *spec.Options
	role spec.Role
	tuning
	layout layout
	pd     *verbs.PD
	mr     *verbs.MR
	cq     *verbs.CQ
	lanes  []lane
	credit credits
}

// tuning holds the settings that depend on the test and the device.
type tuning struct {
	txDepth, rxDepth int // rxDepth is zero at an end that receives nothing.
	cqMod            int
	inline           int
	reads            int
	iwarp            bool
	credits          bool // A sender must know that a receive is posted.
	grants           bool // The credits are perftest's.
	crowded          bool // The threads outnumber the cores.
	confirms         bool // A writer must ask whether its data has landed.
}

const (
	latencyDepth  = 128
	defaultInline = 64
	// Messages over moderatedSize are slow enough to signal each, as perftest does.
	moderatedSize = 8192
	defaultCQMod  = 100
)

func tune(o *spec.Options, r spec.Role, d verbs.DeviceInfo) (tuning, error) {
	t, limits := tuning{txDepth: o.TxDepth, cqMod: 1, inline: o.Inline, reads: 1, iwarp: d.Transport == verbs.TransportIWARP}, d.Limits
	t.credits, t.confirms = t.iwarp && o.Test.Is(spec.Send, spec.Bandwidth), t.iwarp && o.Test.Is(spec.Write, spec.Bandwidth)
	switch {
	case o.Test.PingPong():
		t.txDepth, t.cqMod = latencyDepth, latencyDepth/2
	case o.Test.Kind == spec.Latency:
		t.txDepth = 1
	case o.CQMod != spec.Auto:
		t.cqMod = o.CQMod
	case o.PostList > 1:
		t.cqMod = o.PostList
	case o.AllSizes || o.MessageSize() <= moderatedSize:
		t.cqMod = defaultCQMod
	}
	// A queue that is too full for another list must hold a signalled request.
	t.cqMod = min(t.cqMod, t.txDepth/o.PostList*o.PostList)

	if o.Test.Verb == spec.Send && o.Posts(r.Other()) {
		t.rxDepth = o.RxDepth
		if o.Test.Kind == spec.Latency {
			t.rxDepth = max(2, o.RxDepth) // The answer may come before the repost.
		} else if t.credits {
			t.rxDepth = max(2*o.PostList, o.RxDepth) // A list waits until it has all its receives.
		}
	}
	if o.Test.Fetches() {
		t.inline, t.reads = 0, limits.MaxReads
	} else if o.Inline == spec.Auto {
		t.inline = min(defaultInline, limits.MaxInline)
	}
	return t, cmp.Or(
		withinLimit("-s", o.Size, limits.MaxMessage),
		withinLimit("-q", o.QPs, limits.MaxQPs),
		withinLimit("--threads", o.Threads, limits.MaxQPs),
		withinLimit("-t", t.txDepth, limits.MaxDepth-t.spareSends()),
		withinLimit("-r", t.rxDepth, limits.MaxDepth),
		withinLimit("-I", t.inline, limits.MaxInline),
		withinLimit("-q times the sum of -t and -r", t.completions(o.QPs), limits.MaxCQSize),
	)
}

// spareSends is the room that credits.ask needs.
func (t tuning) spareSends() int {
	if t.credits || t.confirms {
		return 1
	}
	return 0
}

func (t tuning) completions(qps int) int { return qps * (t.txDepth + t.rxDepth) }

func withinLimit(flag string, value, limit int) error {
	if value > limit {
		return fmt.Errorf("%s is %d: the device allows at most %d", flag, value, limit)
	}
	return nil
}

func newQueues(dev *verbs.Device, o *spec.Options, r spec.Role, t tuning, l layout) (*queues, error) {
	if t.credits || t.confirms {
		l.area += perftest.PageSize // The word that shows credit needs room.
	}
	q := &queues{opts: o, role: r, tuning: t, layout: l, lanes: make([]lane, o.QPs)}
	var err error
	q.pd, err = dev.AllocPD()
	if err != nil {
		return nil, err
	}
	q.mr, err = q.newRegion()
	if err != nil {
		return nil, err
	}
	q.cq, err = dev.CreateCQ(verbs.CQConfig{Size: t.completions(o.QPs), Timestamps: o.Timestamps})
	if err != nil {
		return nil, err
	}
	q.credit = credits{mr: q.mr, layout: l, lanes: q.lanes, grants: t.grants, peerDepth: spec.Count(o.RxDepth)}
	for i := 0; i < len(q.lanes) && err == nil; i++ {
		q.lanes[i].index, q.lanes[i].credit = i, math.MaxUint64
		if t.credits && !t.grants {
			q.lanes[i].credit, q.lanes[i].shown = 0, q.mr.Bytes()[l.exposed(i, 0)+l.credit():][:creditSize]
		}
		if !o.CM { // Otherwise the connection manager makes the QP.
			q.lanes[i].qp, err = q.pd.CreateQP(q.qpConfig())
		}
	}
	return q, err
}

func (q *queues) qpConfig() verbs.QPConfig {
	return verbs.QPConfig{
		Type: q.opts.Connection, SendCQ: q.cq, Port: q.opts.DevicePort, GIDIndex: q.opts.GIDIndex,
		SendDepth: q.txDepth + q.spareSends(), RecvDepth: max(1, q.rxDepth),
		MaxSendSGE: 1, MaxRecvSGE: 1, MaxInline: q.inline,
	}
}

func (q *queues) newRegion() (*verbs.MR, error) {
	size, access := q.layout.total(len(q.lanes)), q.opts.Test.Verb.Traits().Access
	placesReads := q.iwarp && q.opts.Test.Verb == spec.Read // iWARP places a read's data as it does a write's.
	if q.credits || q.confirms || placesReads {
		access |= verbs.AccessRemoteRead | verbs.AccessRemoteWrite
	}
	// Running out later would be a crash, where this is a message.
	if memory := host.Memory(); uint64(size)*uint64(q.opts.Threads) > memory {
		return nil, fmt.Errorf("the test needs %d MiB of buffers, and this host has %d MiB: lower -s or -q, or --threads", size>>20*q.opts.Threads, memory>>20)
	}
	if q.opts.Memory == spec.MemoryReg {
		return q.pd.RegMR(make([]byte, size), access)
	}
	return q.pd.AllocMR(size, access)
}

// key describes the lane to the peer.
func (q *queues) key(l *lane) perftest.Key {
	own, region := l.qp.Endpoint(), q.mr.Remote()
	at := q.layout.exposed(l.index, 0)
	if q.grants {
		at = q.layout.grantAt(l.index)
	}
	return perftest.Key{Reads: q.reads, QPN: own.QPN, PSN: own.PSN, GID: own.GID, LID: own.LID, RKey: region.Key, Addr: region.Addr + uint64(at)}
}

// connect makes the lane ready to send to its peer. With -R its QP is up already.
func (q *queues) connect(ctx context.Context, l *lane, mtu verbs.MTU) (err error) {
	if !q.opts.CM {
		if err := q.bringUp(l, mtu); err != nil {
			return err
		}
	}
	if q.opts.Multicast {
		if err := q.joinGroup(ctx, l); err != nil {
			return err
		}
	}
	if q.opts.Connection == verbs.UD {
		l.ah, err = q.pd.CreateAH(verbs.AHConfig{
			GID: l.peer.GID, LID: l.peer.LID, Port: q.opts.DevicePort, GIDIndex: q.opts.GIDIndex, TrafficClass: uint8(q.opts.TrafficClass),
		})
	}
	return err
}

// bringUp takes the lane's QP to RTS, with its receives posted.
func (q *queues) bringUp(l *lane, mtu verbs.MTU) error {
	var init verbs.InitAttr
	if q.opts.Multicast {
		init.QKey = cm.QKey
	}
	if err := l.qp.ToInit(init); err != nil {
		return err
	}
	if err := q.postFirstReceives(l); err != nil {
		return err
	}
	peer := verbs.Endpoint{GID: l.peer.GID, LID: l.peer.LID, QPN: l.peer.QPN, PSN: l.peer.PSN}
	if err := l.qp.ToRTR(verbs.RTRAttr{Peer: peer, MTU: mtu, MaxReads: q.reads, TrafficClass: uint8(q.opts.TrafficClass)}); err != nil {
		return err
	}
	return l.qp.ToRTS(verbs.RTSAttr{MaxReads: max(1, min(q.reads, l.peer.Reads))})
}

func (q *queues) postFirstReceives(l *lane) error {
	if q.rxDepth == 0 {
		return nil
	}
	q.buildReceives(l)
	l.owed = q.rxDepth
	return l.repost()
}

// joinGroup makes the lane a member if it receives, and puts the peer's group in the peer's
// place. To attach the QP is not enough on kernel devices, where that tells the network nothing.
func (q *queues) joinGroup(ctx context.Context, l *lane) error {
	l.peer.GID, l.peer.QPN = q.opts.GroupOf(q.role.Other()).As16(), verbs.MulticastQPN
	if q.rxDepth == 0 {
		return nil
	}
	_, err := cm.JoinMulticast(ctx, q.opts.GroupOf(q.role).String(), cm.WithPD(q.pd), cm.WithSharedQP(l.qp))
	return err
}
