//go:build linux

package conformance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// The error takes a while, so all the peers leave before any is checked.
func TestPeerQPLeaves(t *testing.T) {
	ways := map[string]func(*end){
		"closed":   closeQP,
		"reset":    func(e *end) { e.move(toReset) },
		"in error": func(e *end) { e.move(toError) },
	}
	sparingly(t, func(f *fixture) {
		f.needRNR()
		watchful, limit := f.watchful()
		pairs := map[string][2]*end{}
		for _, kind := range []memory{allocated, registered} {
			f.nearMem, f.farMem = kind, kind
			for way, leave := range ways {
				for _, outstanding := range []bool{false, true} {
					a, b := f.pair(config{RTS: watchful})
					touch(a, b.Mem)
					a.receive(1)
					if outstanding {
						f.dam(a, b)
						a.post(send(1))
						b.awaitCounter(b.QP, "rnr_waits", 1)
						leave(b)
					} else {
						leave(b)
						a.post(operation(1, verbs.OpWrite, a.Mem.fill(1), b.Mem))
					}
					pairs[fmt.Sprintf("%v/%s/outstanding=%v", kind, way, outstanding)] = [2]*end{a, b}
				}
			}
		}
		start := time.Now()
		for name, pair := range pairs {
			f.run(name, func(f *fixture) {
				a, b := pair[0], pair[1]
				a.f, b.f = f, f
				a.wantSend(1, verbs.StatusRetryExceeded)
				f.within("the error", start, limit)
				a.wantRecv(1, verbs.StatusFlushed)
				b.Mem.want(blank)
			})
		}
	})
}

// On iWARP, TCP tells an idle QP that its peer has gone.
func TestEndOfTheStreamFlushes(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		if !f.target.iwarp() {
			f.excuse("only iWARP has a stream")
		}
		f.Setenv("WEFT_IWARP", "timeout=1s") // for the send that has no receive
		f.near = f.openSite()
		for way, leave := range map[string]func(*end){
			"closes":                closeQP,
			"fails":                 func(e *end) { e.move(toError) },
			"exits":                 func(e *end) { e.f.exit(e.site) },
			"sends with no receive": func(e *end) { e.post(send(1), send(2), send(3)) },
		} {
			f.withVictim(way, func(f *fixture) {
				a, b := f.pair(config{})
				ping(a, b)
				a.receiveMany(1, 2)
				leave(b)
				if way == "sends with no receive" {
					a.expect(a.RecvCQ, 1, 2, verbs.StatusSuccess)
					b.wantState(verbs.StateError)
				} else {
					a.expect(a.RecvCQ, 1, 2, verbs.StatusFlushed)
				}
				a.wantState(verbs.StateError)
				a.post(send(3))
				a.receive(3)
				a.wantSend(3, verbs.StatusFlushed)
				a.wantRecv(3, verbs.StatusFlushed)
			})
		}
	})
}

func TestOrderlyExitFlushesNothing(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.needIB("connection that outlives its peer")
		a, b := f.join(f.ends(config{RTS: hasty}, config{}))
		a.receiveMany(1, 2)
		b.do(send(1))
		f.exit(f.far)
		a.wantRecv(1, verbs.StatusSuccess)
		taken, err := takeCompletions(a.site, takeArgs{a.RecvCQ, 1, 20 * glance})
		f.wantErr(fmt.Sprintf("waiting gave %v", taken), err, context.DeadlineExceeded)
		a.wantState(verbs.StateRTS)
		a.post(send(1))
		a.wantSend(1, verbs.StatusRetryExceeded)
	})
}

// withVictim runs a subtest whose far site is a new process. Afterwards an older
// connection must still work, and so must a new one.
func (f *fixture) withVictim(name string, test func(*fixture)) {
	f.run(name, func(f *fixture) {
		bystander := f.far
		a, b := f.pair(config{})
		f.far = f.spawnSite(child{})
		test(f)
		transfer(verbs.OpWrite, a.Mem, b.Mem, 1)
		f.far = bystander
		ping(f.pair(config{}))
	})
}

func TestPeerKilledDuringSetUp(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		for _, route := range routes[:4] {
			for _, connected := range []bool{false, true} {
				name := fmt.Sprintf("%v/connected=%v", route.state, connected)
				if f.target.brief() && route.state != verbs.StateRTS {
					f.run(name, (*fixture).needTime)
					continue
				}
				f.withVictim(name, func(f *fixture) {
					a, b := f.ends(config{RTS: hasty}, config{})
					b.aim(a.Endpoint).move(route.moves...)
					if connected {
						a.connect(b.Endpoint)
					}
					f.kill(f.far)
					start := time.Now()
					if !connected {
						a.connect(b.Endpoint)
					}
					a.post(send(1))
					// The send is flushed if the death was noticed first.
					if c := a.take(a.SendCQ, 1)[0]; c.Status != verbs.StatusRetryExceeded && c.Status != verbs.StatusFlushed {
						f.Fatalf("the send completed with %v", c.Status)
					}
					f.within("the error", start, time.Second)
				})
			}
		}
	})
}

func TestPeerKilledWhileIdle(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.eachType(allTypes, func(f *fixture, typ verbs.QPType) {
			for _, used := range []bool{false, true} {
				f.withVictim(fmt.Sprintf("used=%v", used), func(f *fixture) {
					a, b := f.pair(config{Type: typ, RTS: patient})
					if used {
						ping(a, b)
						ping(b, a)
					}
					a.receiveMany(1, 2, a.Mem)
					f.kill(f.far)
					start := time.Now()
					if typ == verbs.UD { // which has no peer to lose
						a.do(send(1))
						a.wantNone(a.RecvCQ)
						a.wantState(verbs.StateRTS)
						return
					}
					if !f.target.seesDeath() {
						a.wantNone(a.RecvCQ)
						a.wantState(verbs.StateRTS)
						return
					}
					a.expect(a.RecvCQ, 1, 2, verbs.StatusFlushed)
					f.within("the flush", start, time.Second)
					if !f.target.iwarp() { // where package cm tells
						a.wantEvent(verbs.EventQPFatal, a.QP)
					}
					a.wantState(verbs.StateError)
				})
			}
		})
	})
}

func TestPeerKilledDuringTransfer(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		watchful, limit := f.watchful()
		f.eachMemory(func(f *fixture) {
			if f.nearMem == registered {
				f.needTime() // Each timeout costs a second.
			}
			f.withVictim("waiting for a receive", func(f *fixture) {
				a, b := f.pair(config{RTS: watchful})
				f.dam(a, b)
				a.post(send(1, a.Mem), send(2))
				b.awaitCounter(b.QP, "rnr_waits", 1)
				f.kill(f.far)
				start := time.Now()
				a.wantSend(1, verbs.StatusRetryExceeded)
				a.wantSend(2, verbs.StatusFlushed)
				f.within("the error", start, limit)
			})
			for _, op := range []verbs.Opcode{verbs.OpWrite, verbs.OpRead} {
				f.withVictim("target of a "+op.String(), func(f *fixture) {
					a, b := f.pair(config{Size: 4 * mib, RTS: watchful})
					requests := a.stream(operation(0, op, a.Mem, b.Mem))
					f.kill(f.far)
					start := time.Now()
					f.wantFailure(requests, verbs.StatusRetryExceeded, verbs.StatusFlushed)
					f.within("the error", start, limit)
				})
				f.withVictim("source of a "+op.String(), func(f *fixture) {
					a, b := f.pair(config{Size: 4 * mib, RTS: watchful})
					a.receive(1)
					requests := b.stream(operation(0, op, b.Mem, a.Mem))
					f.kill(f.far)
					start := time.Now()
					if !f.target.seesDeath() {
						a.wantState(verbs.StateRTS)
					} else {
						a.wantRecv(1, verbs.StatusFlushed)
					}
					a.closeAll() // which must not wait for the dead
					f.within("the flush", start, limit)
					requests.wait()
				})
			}
		})
	})
}
