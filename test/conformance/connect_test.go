//go:build linux

package conformance

import (
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

func TestConnectInEitherOrder(t *testing.T) {
	withMemory(t, func(f *fixture) {
		a, b := f.ends(config{RTS: verbs.RTSAttr{Timeout: 500 * time.Millisecond}}, config{})
		equal(f, "the path before RTR", call(f, queryPath, a.site, a.QP), "")
		b.aim(a.Endpoint).move(toInit)
		b.receive(1, b.Mem.first(kib))
		a.connect(b.Endpoint)
		a.Mem.fill(1)
		a.post(operation(1, verbs.OpWrite, a.Mem.from(kib), b.Mem.from(kib)), send(2, a.Mem.first(kib)))
		a.wantNone(a.SendCQ)
		b.Mem.want(blank)
		b.move(connect)
		a.expect(a.SendCQ, 1, 2, verbs.StatusSuccess)
		b.wantRecv(1, verbs.StatusSuccess)
		b.Mem.want(1)
	})
}

func TestPeerThatNeverAnswers(t *testing.T) {
	rows := []struct {
		name    string
		prepare func(a, b *end)
	}{
		{"closed", func(a, b *end) { b.close(b.QP) }},
		{"RESET", func(a, b *end) {}},
		{"INIT", func(a, b *end) { b.move(toInit) }},
		{"wrong PSN", func(a, b *end) {
			peer := a.Endpoint
			peer.PSN = (peer.PSN - 1000) & 0xffffff
			b.connect(peer)
		}},
		{"connected to another QP", func(a, b *end) {
			a.f.needShm("a packet does not name the QP that sent it")
			other := a.f.newEnd(a.site, config{}).Endpoint
			other.PSN = a.Endpoint.PSN
			b.connect(other)
		}},
	}
	sparingly(t, func(f *fixture) {
		for _, row := range rows {
			f.run(row.name, func(f *fixture) {
				a, b := f.ends(config{RTS: verbs.RTSAttr{Timeout: 4 * time.Millisecond, Retries: 3}}, config{})
				row.prepare(a, b)
				a.connect(b.Endpoint)
				before, start := b.counter(device, "drop_not_ready"), time.Now()
				a.post(operation(1, verbs.OpWrite, a.Mem.first(8).fill(1), b.Mem), send(2))
				a.wantSend(1, verbs.StatusRetryExceeded)
				if took := time.Since(start); took < 16*time.Millisecond {
					f.Errorf("four tries of 4 ms took %v", took)
				}
				f.within("giving up", start, time.Second)
				if !f.target.onWire() { // where a device has no socket until a QP is ready
					b.awaitCounter(device, "drop_not_ready", before+1)
				} else if row.name == "wrong PSN" {
					b.awaitCounter(b.QP, "drop_sequence", 1)
				}
				a.wantSend(2, verbs.StatusFlushed)
				a.wantState(verbs.StateError)
				a.awaitCounter(a.QP, "retries", 1)
				b.Mem.want(blank)
			})
		}
	})
}

func TestNoTimeoutWaitsForThePeer(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.needSoftware() // on a NIC, a QP without a timeout never sends again
		a, b := f.ends(config{RTS: verbs.RTSAttr{Timeout: verbs.NoTimeout, Retries: verbs.None}}, config{})
		a.connect(b.Endpoint)
		a.post(operation(1, verbs.OpWrite, a.Mem.fill(1), b.Mem))
		a.wantNone(a.SendCQ)
		b.connect(a.Endpoint)
		a.wantSend(1, verbs.StatusSuccess)
		b.Mem.want(1)
	})
}

func TestConnectAgreesOnTheSmallerMTU(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.ends(config{}, config{RTR: verbs.RTRAttr{MTU: 1024}})
		b.Endpoint.MTU = 1024 // as if its port carried no more
		a.aim(b.Endpoint).move(connect)
		b.connect(a.Endpoint)
		for _, op := range bulkOps {
			transfer(op, a.Mem, b.Mem, int(op))
		}
	})
}

func TestMTUMismatchIsNamed(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.needIB("path MTU")
		for _, mtus := range [][2]verbs.MTU{{1024, 256}, {256, 1024}} {
			f.eachOp([]verbs.Opcode{verbs.OpWrite, verbs.OpSend}, func(f *fixture, op verbs.Opcode) {
				if op == verbs.OpSend {
					f.excuseIf(sendsPassAnyMTU)
				}
				a, b := f.join(f.ends(config{RTR: verbs.RTRAttr{MTU: mtus[0]}}, config{RTR: verbs.RTRAttr{MTU: mtus[1]}}))
				transfer(op, a.Mem.first(256), b.Mem.first(256), 1)
				b.receive(1, b.Mem)
				a.post(operation(1, op, a.Mem.first(3000), b.Mem))
				c := a.wantSend(1, verbs.StatusRemoteInvalid)
				if f.target.software && !strings.Contains(c.Text, "MTU") {
					f.Errorf("the cause does not name the MTU: %s", c.Text)
				}
				b.wantEvent(verbs.EventQPRequestError, b.QP)
			})
		}
	})
}

func TestReusedQPNumber(t *testing.T) {
	sparingly(t, func(f *fixture) {
		f.eachMemory(func(f *fixture) {
			f.needSoftware()
			f.needIB("QP numbers on the wire")
			old, b := f.pair(config{RTS: verbs.RTSAttr{Timeout: time.Millisecond}})
			transfer(verbs.OpWrite, old.Mem.first(8), b.Mem.first(8), 1)
			b.Mem.fill(blank)
			b.close(b.QP)
			// The new QP has the old one's number and PD, so the old key is still good.
			a, reborn := f.join(f.ends(config{}, config{Number: b.Endpoint.QPN, PD: b.PD}))
			old.post(operation(1, verbs.OpWrite, old.Mem.first(8), b.Mem))
			old.wantSend(1, verbs.StatusRetryExceeded)
			b.Mem.want(blank)
			transfer(verbs.OpSend, a.Mem, reborn.Mem, 2)
		})
	})
}

func TestStaleSendMissesAReusedQPNumber(t *testing.T) {
	sparingly(t, func(f *fixture) {
		f.eachMemory(func(f *fixture) {
			f.needSoftware()
			f.needIB("QP numbers on the wire")
			old, b := f.pair(config{RTS: verbs.RTSAttr{Timeout: time.Millisecond}})
			old.post(send(1, old.Mem.first(8)))
			b.awaitCounter(b.QP, "rnr_waits", 1)
			b.close(b.QP)
			a, reborn := f.join(f.ends(config{}, config{Number: b.Endpoint.QPN}))
			reborn.receive(1, reborn.Mem)
			old.wantSend(1, verbs.StatusRetryExceeded)
			a.do(send(1, a.Mem.first(99)))
			equal(f, "the first message's length", reborn.wantRecv(1, verbs.StatusSuccess).Length, 99)
		})
	})
}
