//go:build linux

package conformance

import (
	"math"
	"testing"

	"github.com/weft/weft/verbs"
)

// badSpans make ranges of a given size that an end may not use.
var badSpans = []struct {
	name     string
	make     func(e *end, size int) span
	readable bool
}{
	{"stale key", func(e *end, size int) span { return e.region(size, verbs.AccessAll).close() }, false},
	{"foreign PD", func(e *end, size int) span { return e.foreignRegion(size) }, false},
	{"one byte over", func(e *end, size int) span { return e.Mem.at(e.Mem.Length-size+1, size) }, false},
	{"far beyond", func(e *end, size int) span { return e.Mem.at(math.MaxInt-size, size) }, false},
	{"no right to write", func(e *end, size int) span { return e.region(size, verbs.AccessRemoteRead) }, true},
}

func TestBadLocalKey(t *testing.T) {
	withMemory(t, func(f *fixture) {
		for _, row := range badSpans {
			f.run(row.name, func(f *fixture) {
				f.eachOp(append([]verbs.Opcode{verbs.OpSend}, oneSidedOps[:3]...), func(f *fixture, op verbs.Opcode) {
					a, b := f.pair(config{Size: 8 * kib})
					b.receiveMany(1, 3, b.Mem)
					size := 5000
					if isAtomic(op) {
						size = 8
					}
					a.post(send(1), operation(2, op, row.make(a, size), b.Mem).with(verbs.FlagUnsignaled), send(3))
					a.wantSend(1, verbs.StatusSuccess)
					if row.readable && (op == verbs.OpSend || op == verbs.OpWrite) {
						a.wantSend(3, verbs.StatusSuccess)
						return
					}
					status := verbs.StatusLocalProtection
					if op == verbs.OpSend || op == verbs.OpWrite {
						status = f.status(status, badSGEStatus, verbs.StatusLocalQPOperation)
						if row.name == "stale key" || row.name == "foreign PD" {
							status = f.unknownKey()
						}
					}
					a.wantSend(2, status)
					a.wantSend(3, verbs.StatusFlushed)
					a.wantState(verbs.StateError)
					a.Mem.want(blank)
				})
			})
		}
	})
}

func TestLocalErrorWaitsItsTurn(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.excuseIf(errorStopsRetries)
		a, b := f.pair(config{})
		release := f.dam(a, b)
		a.receive(1)
		// The good half of the second request must not land.
		good := a.Mem.first(8).fill(1)
		a.post(send(1), request{ID: 2, Op: verbs.OpWrite, SGL: []span{good, a.foreignRegion(8)}, Remote: b.Mem.remote()})
		b.awaitCounter(b.QP, "rnr_waits", 1)
		a.wantState(verbs.StateRTS)
		release()
		b.receive(1)
		a.wantSend(1, verbs.StatusSuccess)
		a.wantSend(2, verbs.StatusLocalProtection)
		a.wantRecv(1, verbs.StatusFlushed)
		b.Mem.want(blank)
	})
}

func TestSendQueueError(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.eachType(lossyTypes, func(f *fixture, typ verbs.QPType) {
			a, b := f.pair(config{Type: typ})
			b.receive(1, b.Mem)
			a.post(send(1), send(2, a.foreignRegion(8)), send(3))
			a.wantSend(1, verbs.StatusSuccess)
			a.wantSend(2, f.unknownKey())
			a.wantSend(3, verbs.StatusFlushed)
			b.wantRecv(1, verbs.StatusSuccess)
			if f.differs(noSQE) {
				a.wantState(verbs.StateError)
				return
			}
			a.wantState(verbs.StateSQE)
			a.post(send(4))
			a.wantSend(4, verbs.StatusFlushed)
			ping(b, a)
			a.move(resume)
			ping(a, b)
		})
	})
}

// failReceive sends a message into a receive that must fail.
func failReceive(a, b *end, size int, receive span, there, atSender verbs.Status) {
	a.f.Helper()
	b.receive(1, receive)
	b.receive(2, b.Mem)
	a.post(send(1, a.Mem.first(size).fill(1)))
	b.wantRecv(1, there)
	b.wantRecv(2, verbs.StatusFlushed)
	b.wantState(verbs.StateError)
	if a.config.Type == verbs.RC {
		a.wantSend(1, atSender)
		a.wantState(verbs.StateError)
	} else {
		a.wantSend(1, verbs.StatusSuccess)
		a.wantState(verbs.StateRTS)
	}
}

func TestBadKeyInReceive(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.eachType(allTypes, func(f *fixture, typ verbs.QPType) {
			for _, row := range badSpans {
				f.run(row.name, func(f *fixture) {
					a, b := f.pair(config{Type: typ, Size: 4 * kib})
					failReceive(a, b, 200, row.make(b, b.header()+200), f.badReceive(), verbs.StatusRemoteOperation)
					if row.name != "one byte over" || f.target.software { // a NIC may place what fits
						b.Mem.want(blank)
					}
				})
			}
		})
	})
}

func TestRegionClosedUnderAReceive(t *testing.T) {
	withMemory(t, func(f *fixture) {
		a, b := f.pair(config{})
		b.receive(1, b.Mem)
		b.Mem.close()
		a.post(send(1, a.Mem.fill(1)))
		b.wantRecv(1, f.badReceive())
		a.wantSend(1, verbs.StatusRemoteOperation)
		b.Mem.want(blank)
	})
}

// tooSmall returns the status of a receive that is too small.
func (f *fixture) tooSmall() verbs.Status {
	return f.status(verbs.StatusLocalLength, smallReceiveStatus, verbs.StatusLocalQPOperation)
}

// unknownKey returns the status of a send or write with a key that its PD lacks.
func (f *fixture) unknownKey() verbs.Status {
	if f.differs(unknownKeyStatus) || f.differs(badSGEStatus) {
		return verbs.StatusLocalQPOperation
	}
	return verbs.StatusLocalProtection
}

// badReceive returns the status of a receive with a bad SGE.
func (f *fixture) badReceive() verbs.Status {
	return f.status(f.unknownKey(), badSGEStatus, verbs.StatusGeneral)
}

func TestReceiveTooSmall(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.eachType(connectedTypes, func(f *fixture, typ verbs.QPType) {
			for _, size := range []int{1, 200, f.burst(typ, 100*kib)} {
				a, b := f.pair(config{Type: typ, Size: size + kib})
				room := size - 1
				failReceive(a, b, size, b.Mem.first(room), f.tooSmall(), f.status(verbs.StatusRemoteInvalid, smallReceiveStatus, verbs.StatusRemoteOperation))
				b.Mem.from(room).want(blank)
			}
		})
	})
}
