package perf

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

// queues holds a thread's verbs objects. Closing their device frees them.
type queues struct {
	opts *Options
	role role
	tuning
	layout layout
	pd     *verbs.PD
	mr     *verbs.MR
	cq     *verbs.CQ
	lanes  []lane
}

// tuning holds the settings that depend on the test and the device.
type tuning struct {
	txDepth, rxDepth int // rxDepth is zero at an end that receives nothing
	cqMod            int
	inline           int
	reads            int
	iwarp            bool
	credits          bool // a sender must know that a receive is posted
	grants           bool // the credits are perftest's
	confirms         bool // a writer must ask whether its data has landed
}

const (
	latencyDepth = 128
	// Messages over moderatedSize are slow enough to signal each, as perftest does.
	moderatedSize = 8192
	defaultCQMod  = 100
)

func tune(o *Options, r role, d verbs.DeviceInfo) (tuning, error) {
	t, limits := tuning{txDepth: o.TxDepth, cqMod: 1, inline: o.Inline, reads: 1, iwarp: d.Transport == verbs.TransportIWARP}, d.Limits
	t.credits, t.confirms = t.iwarp && o.Test == Test{Send, Bandwidth}, t.iwarp && o.Test == Test{Write, Bandwidth}
	switch {
	case o.Test.pingPong():
		t.txDepth, t.cqMod = latencyDepth, latencyDepth/2
	case o.Test.Kind == Latency:
		t.txDepth = 1
	case o.CQMod != Auto:
		t.cqMod = o.CQMod
	case o.PostList > 1:
		t.cqMod = o.PostList
	case o.AllSizes || o.size() <= moderatedSize:
		t.cqMod = defaultCQMod
	}
	// A queue that is too full for another list must hold a signalled request.
	t.cqMod = min(t.cqMod, t.txDepth/o.PostList*o.PostList)

	if o.Test.Verb == Send && o.posts(r.other()) {
		t.rxDepth = o.RxDepth
		if o.Test.Kind == Latency {
			t.rxDepth = max(2, o.RxDepth) // the answer may come before the repost
		} else if t.credits {
			t.rxDepth = max(2*o.PostList, o.RxDepth) // a list waits until it has all its receives
		}
	}
	if o.Test.fetches() {
		t.inline, t.reads = 0, limits.MaxReads
	} else if o.Inline == Auto {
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

// spareSends is the room that askCredit needs.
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

func newQueues(dev *verbs.Device, o *Options, r role, t tuning, l layout) (*queues, error) {
	if t.credits || t.confirms {
		l = l.withCredits()
	}
	q := &queues{opts: o, role: r, tuning: t, layout: l, lanes: make([]lane, o.QPs)}
	var err error
	if q.pd, err = dev.AllocPD(); err != nil {
		return nil, err
	}
	if q.mr, err = q.newRegion(); err != nil {
		return nil, err
	}
	if q.cq, err = dev.CreateCQ(verbs.CQConfig{Size: t.completions(o.QPs), Timestamps: o.Timestamps}); err != nil {
		return nil, err
	}
	for i := range q.lanes {
		q.lanes[i].index, q.lanes[i].credit = i, math.MaxUint64
		if t.credits && !t.grants {
			q.lanes[i].credit, q.lanes[i].shown = 0, q.mr.Bytes()[l.exposed(i, 0)+l.credit():][:creditSize]
		}
	}
	return q, nil
}

func (q *queues) qpConfig() verbs.QPConfig {
	return verbs.QPConfig{
		Type: q.opts.Connection, SendCQ: q.cq, Port: q.opts.DevicePort, GIDIndex: q.opts.GIDIndex,
		SendDepth: q.txDepth + q.spareSends(), RecvDepth: max(1, q.rxDepth),
		MaxSendSGE: 1, MaxRecvSGE: 1, MaxInline: q.inline,
	}
}

func (q *queues) createQPs() (err error) {
	for i := 0; i < len(q.lanes) && err == nil; i++ {
		q.lanes[i].qp, err = q.pd.CreateQP(q.qpConfig())
	}
	return err
}

func (q *queues) newRegion() (*verbs.MR, error) {
	size, access := q.layout.total(len(q.lanes)), verbTraits[q.opts.Test.Verb].access
	if q.credits || q.confirms || q.iwarp && q.opts.Test.Verb == Read { // iWARP places a read's data as it does a write's
		access |= verbs.AccessRemoteRead | verbs.AccessRemoteWrite
	}
	// Running out later would be a crash, where this is a message.
	if memory := hostMemory(); uint64(size)*uint64(q.opts.Threads) > memory {
		return nil, fmt.Errorf("the test needs %d MiB of buffers, and this host has %d MiB: lower -s or -q, or --threads", size>>20*q.opts.Threads, memory>>20)
	}
	if q.opts.Memory == MemoryReg {
		return q.pd.RegMR(make([]byte, size), access)
	}
	return q.pd.AllocMR(size, access)
}

func (q *queues) keys() []key {
	keys, region := make([]key, len(q.lanes)), q.mr.Remote()
	for i := range keys {
		own := q.lanes[i].qp.Endpoint()
		keys[i] = key{
			reads: q.reads, qpn: own.QPN, psn: own.PSN, gid: own.GID, lid: own.LID,
			rkey: region.Key, addr: region.Addr + uint64(q.layout.exposed(i, 0)),
		}
		if q.grants {
			keys[i].addr = region.Addr + uint64(q.layout.grantAt(i))
		}
	}
	return keys
}

// connect makes the lanes ready to send to the peer's. With -R their QPs are up already.
func (q *queues) connect(ctx context.Context, theirs []key, mtu verbs.MTU) error {
	for i, peer := range theirs {
		l := &q.lanes[i]
		l.peer = peer
		if !q.opts.CM {
			if err := q.bringUp(l, mtu); err != nil {
				return err
			}
		}
		if q.opts.Connection == verbs.UD {
			if err := q.aim(ctx, l); err != nil {
				return err
			}
		}
	}
	return nil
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
	peer := verbs.Endpoint{GID: l.peer.gid, LID: l.peer.lid, QPN: l.peer.qpn, PSN: l.peer.psn}
	if err := l.qp.ToRTR(verbs.RTRAttr{Peer: peer, MTU: mtu, MaxReads: q.reads, TrafficClass: uint8(q.opts.TrafficClass)}); err != nil {
		return err
	}
	return l.qp.ToRTS(verbs.RTSAttr{MaxReads: max(1, min(q.reads, l.peer.reads))})
}

func (q *queues) postFirstReceives(l *lane) error {
	if q.rxDepth == 0 {
		return nil
	}
	q.buildReceives(l)
	l.owed = q.rxDepth
	return l.repost()
}

// aim gives a UD lane its address handle.
func (q *queues) aim(ctx context.Context, l *lane) (err error) {
	if q.opts.Multicast {
		if err := q.joinGroup(ctx, l); err != nil {
			return err
		}
	}
	l.ah, err = q.pd.CreateAH(verbs.AHConfig{
		GID: l.peer.gid, LID: l.peer.lid, Port: q.opts.DevicePort, GIDIndex: q.opts.GIDIndex, TrafficClass: uint8(q.opts.TrafficClass),
	})
	return err
}
