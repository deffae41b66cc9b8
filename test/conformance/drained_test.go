//go:build linux

package conformance

import (
	"errors"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

type modifyArgs struct {
	QP   handle
	Attr verbs.SQDAttr
}

var modifyQP = define(func(n *node, args modifyArgs) (none, error) { return none{}, n.qp(args.QP).Modify(args.Attr) })

// change takes the end through SQD, where it gets new attributes.
func (e *end) change(attr verbs.SQDAttr) {
	e.f.Helper()
	e.f.need(verbs.FeatureDrain)
	e.move(toSQD)
	e.wantEvent(verbs.EventDrained, e.QP)
	call(e.f, modifyQP, e.site, modifyArgs{e.QP, attr})
	e.wantState(verbs.StateSQD)
	e.wantNoEvent(verbs.EventDrained, e.QP)
	e.move(resume)
}

func TestDrainedQPTakesNewRights(t *testing.T) {
	withMemory(t, func(f *fixture) {
		a, b := f.pair(config{})
		transfer(verbs.OpWrite, a.Mem, b.Mem, 1)
		b.change(verbs.SQDAttr{Access: verbs.AccessRemoteRead})
		transfer(verbs.OpRead, a.Mem, b.Mem, 2)
		b.receive(1)
		a.post(operation(1, verbs.OpWrite, a.Mem.first(8).fill(3), b.Mem))
		b.wantRecv(1, verbs.StatusFlushed)
		b.wantState(verbs.StateError)
		b.Mem.want(2)
	})
}

func TestDrainedQPTakesNewReadDepths(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.needIB("read depths but those of its handshake")
		f.needSoftware()
		a, b := f.pair(config{RTR: verbs.RTRAttr{MaxReads: verbs.None}, RTS: verbs.RTSAttr{MaxReads: verbs.None}})
		ping(a, b)
		a.change(verbs.SQDAttr{MaxReadsOut: 2})
		b.change(verbs.SQDAttr{MaxReadsIn: 2})
		transfer(verbs.OpRead, a.Mem, b.Mem, 1)
		b.change(verbs.SQDAttr{MaxReadsIn: verbs.None})
		a.post(operation(1, verbs.OpRead, a.Mem.first(8), b.Mem))
		a.wantSend(1, verbs.StatusRemoteInvalid)

		a, b = f.pair(config{})
		a.move(toSQD)
		a.post(operation(1, verbs.OpRead, a.Mem.first(8), b.Mem))
		f.must(a.qp().Modify(verbs.SQDAttr{MaxReadsOut: verbs.None}))
		a.move(resume)
		a.wantSend(1, verbs.StatusLocalQPOperation)
	})
}

func TestDrainedQPTakesNewRetries(t *testing.T) {
	sparingly(t, func(f *fixture) {
		f.needIB("retries")
		f.needSoftware()
		a, b := f.pair(config{})
		ping(a, b)
		a.change(verbs.SQDAttr{RNRRetries: verbs.None})
		a.post(send(1))
		a.wantSend(1, verbs.StatusRNRRetryExceeded)

		a, b = f.ends(config{RTS: verbs.RTSAttr{Timeout: verbs.NoTimeout}}, config{})
		a.connect(b.Endpoint)
		a.change(verbs.SQDAttr{Timeout: hasty.Timeout, Retries: hasty.Retries})
		a.post(send(1))
		a.wantSend(1, verbs.StatusRetryExceeded)
	})
}

func TestDrainedQPTakesANewQKey(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		const key = 0x4321
		a, b := f.pair(config{Type: verbs.UD})
		b.change(verbs.SQDAttr{QKey: key})
		b.receive(1, b.Mem)
		a.do(send(1))
		a.do(request{Op: verbs.OpSend, SGL: []span{a.Mem.first(2)}, QKey: key})
		equal(f, "the first datagram's length", b.wantRecv(1, verbs.StatusSuccess).Length, verbs.GRHSize+2)
	})
}

func TestOnlyADrainedQPIsModified(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.need(verbs.FeatureDrain)
		f.excuseIf(earlyDrain)
		a, b := f.pair(config{})
		rights := verbs.SQDAttr{Access: verbs.AccessAll}
		f.wantErr("in RTS", a.qp().Modify(rights), verbs.ErrState)
		release := f.dam(a, b)
		a.post(send(1))
		b.awaitCounter(b.QP, "rnr_waits", 1)
		a.move(toSQD)
		f.wantErr("while it drains", a.qp().Modify(rights), verbs.ErrState)
		release()
		b.receive(1)
		a.wantEvent(verbs.EventDrained, a.QP)
		f.must(a.qp().Modify(rights))
		f.wantInvalid(a.qp().Modify(verbs.SQDAttr{RNRDelay: time.Hour}), "RNRDelay")
		if f.target.iwarp() {
			f.wantErr("retries on iWARP", a.qp().Modify(verbs.SQDAttr{Retries: 1}), errors.ErrUnsupported)
		} else {
			f.wantInvalid(a.qp().Modify(verbs.SQDAttr{Retries: 8}), "Retries")
		}
	})
}
