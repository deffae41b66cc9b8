//go:build linux

package conformance

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// This file has what only Weft's own iWARP devices promise.

// overflow is more than the sockets of a connection hold.
const overflow = 48 * mib

// withTimeout runs a case on iWARP, in processes that have a short timeout.
func withTimeout(t *testing.T, timeout time.Duration, test func(*fixture)) {
	t.Setenv("WEFT_IWARP", "timeout="+timeout.String())
	for _, target := range []target{iwarp, iwarpVeth} {
		runCell(t, target, twoProcesses, true, test)
	}
}

// atLeast checks that a promised time has passed, and little more.
func (f *fixture) atLeast(what string, start time.Time, promised time.Duration) {
	f.Helper()
	if took := time.Since(start); took < promised {
		f.Fatalf("%s took only %v, and is promised after %v", what, took, promised)
	}
	f.within(what, start, promised)
}

// The sizes leave each amount of padding, and the last spans several reads.
func TestStreamCutAtEveryByte(t *testing.T) {
	sizes := []int{0, 1, 2, 3, 300, 17*kib + 1}
	if sparse() {
		sizes = sizes[:5]
	}
	for i, settings := range []string{"crc=on", "crc=off", "mpa=1", "ready=read", "ready=send"} {
		t.Setenv("WEFT_IWARP", settings)
		target := iwarp.through("iwarp-bytes-"+settings, relay{short: relayBuffer, budget: math.MaxInt})
		runIf(t, target, twoProcesses, i == 0 || !sparse(), func(f *fixture) {
			a, b := f.pair(config{Type: verbs.RC})
			for _, op := range bulkOps {
				for _, size := range sizes {
					transfer(op, a.Mem.first(size), b.Mem.first(size), size+int(op))
				}
			}
			ping(b, a)
			failReceive(a, b, 200, b.Mem.first(199), verbs.StatusLocalLength, verbs.StatusRemoteInvalid)
		})
		if !*all {
			sizes = sizes[:5]
		}
	}
}

func TestSendWaitsHalfTheTimeout(t *testing.T) {
	const timeout = time.Second
	withTimeout(t, timeout, func(f *fixture) {
		short, shortPeer := f.pair(config{})
		long, longPeer := f.join(f.ends(config{Size: overflow}, config{}))
		short.receive(1)
		start := time.Now()
		short.do(send(1))
		long.post(send(1, long.Mem), send(2))
		ping(f.pair(config{})) // other QPs go on

		flushed := short.wantRecv(1, verbs.StatusFlushed)
		f.atLeast("the Terminate", start, timeout/2)
		f.wantText(flushed.Text, "has terminated .* no receive was posted")
		long.wantSend(1, verbs.StatusRNRRetryExceeded)
		long.wantSend(2, verbs.StatusFlushed)
		for _, e := range []*end{short, long} {
			e.wantCause("has terminated .* no receive was posted")
			equal(f, "naks_received", e.counter(e.QP, "naks_received"), 1)
		}
		for _, e := range []*end{shortPeer, longPeer} {
			e.wantCause("found no receive in 500ms")
			e.wantEvent(verbs.EventQPFatal, e.QP)
			for _, name := range []string{"rnr_waits", "drop_no_receive", "naks_sent"} {
				equal(f, name, e.counter(e.QP, name), 1)
			}
		}
	})
}

// Each send has its own time, however long the queue behind it waits in all.
func TestSlowReceiverIsNotGivenUp(t *testing.T) {
	const timeout, count = time.Second, 12
	withTimeout(t, timeout, func(f *fixture) {
		a, b := f.pair(config{})
		a.post(append(numbered(0, count, send(0, a.Mem.first(8))), request{ID: count, Op: verbs.OpRead})...)
		for id := range uint64(count) {
			time.Sleep(timeout / 16)
			b.receive(id, b.Mem)
			b.wantRecv(id, verbs.StatusSuccess)
		}
		a.expect(a.SendCQ, 0, count+1, verbs.StatusSuccess)
	})
}

// shortTimeout is outlasted by pauses of thrice as long.
const shortTimeout = 400 * time.Millisecond

func TestStoppedStreamPeerIsWaitedFor(t *testing.T) {
	withTimeout(t, shortTimeout, func(f *fixture) {
		reader, source := f.pair(config{})
		writer, target := f.pair(config{Size: overflow})
		source.Mem.fill(1)
		writer.Mem.fill(2)
		f.stop(f.far)
		reader.post(operation(1, verbs.OpRead, reader.Mem, source.Mem))
		writer.post(operation(1, verbs.OpWrite, writer.Mem, target.Mem))
		time.Sleep(3 * shortTimeout)
		f.resume(f.far)
		reader.wantSend(1, verbs.StatusSuccess)
		writer.wantSend(1, verbs.StatusSuccess)
		ping(writer, target)
		reader.Mem.want(1)
		target.Mem.want(2)
	})
}

func TestStoppedStreamPeerDies(t *testing.T) {
	withTimeout(t, time.Hour, func(f *fixture) {
		reader, source := f.pair(config{})
		writer, target := f.pair(config{Size: overflow})
		f.stop(f.far)
		reader.post(operation(1, verbs.OpRead, reader.Mem, source.Mem))
		writer.post(operation(1, verbs.OpWrite, writer.Mem, target.Mem))
		f.kill(f.far)
		start := time.Now()
		reader.wantSend(1, verbs.StatusRetryExceeded)
		writer.wantSend(1, verbs.StatusRetryExceeded)
		f.within("the errors", start, time.Second)
	})
}

// The peer's socket is too small for the send, and the peer's own write would draw a reset
// from a socket that had been closed.
func TestCompletedSendOutlivesItsDevice(t *testing.T) {
	t.Setenv("WEFT_IWARP", "timeout="+shortTimeout.String())
	runOn(t, iwarp, twoProcesses, func(f *fixture) {
		const size = 512 * kib
		a, b := f.pair(config{Size: overflow})
		b.receive(1, b.Mem.first(size))
		message := a.Mem.first(size).fill(1)
		b.post(numbered(0, 8, operation(0, verbs.OpWrite, b.Mem.from(size), a.Mem.from(size)))...)
		f.stop(f.far)
		a.do(send(1, message))
		call(f, closeDevice, f.near, none{})
		time.Sleep(shortTimeout)
		f.resume(f.far)
		b.wantRecv(1, verbs.StatusSuccess)
		b.Mem.first(size).want(1)
	})
}

// Each operation's source and sink are written by their programs all the while.
func TestBuffersChangeInFlight(t *testing.T) {
	runOn(t, iwarp, twoDevices, func(f *fixture) {
		a, b := f.pair(config{Size: 256 * kib})
		buffers := [][]byte{f.near.node.bytes(a.Mem), f.far.node.bytes(b.Mem)}
		var done atomic.Bool
		var scribbler sync.WaitGroup
		defer scribbler.Wait()
		defer done.Store(true)
		scribbler.Go(func() {
			for i := 0; !done.Load(); i++ {
				buffers[i%2][i*4099%(256*kib)]++
			}
		})
		for range 50 {
			b.receive(1, b.Mem)
			for _, op := range []verbs.Opcode{verbs.OpSend, verbs.OpWrite, verbs.OpRead} {
				a.post(operation(1, op, a.Mem, b.Mem))
				a.wantSend(1, verbs.StatusSuccess)
			}
			b.wantRecv(1, verbs.StatusSuccess)
		}
	})
}

// What is complete arrives, though its sender has gone before there is a receive.
func TestCompletedSendOutlivesItsConnection(t *testing.T) {
	withTimeout(t, patience, func(f *fixture) {
		a, b := f.pair(config{})
		a.do(send(1, a.Mem.first(8*kib).fill(1)))
		a.do(send(2))
		a.closeAll()
		b.awaitCounter(b.QP, "rnr_waits", 1)
		b.receiveMany(1, 3, b.Mem)
		b.expect(b.RecvCQ, 1, 2, verbs.StatusSuccess)
		b.Mem.first(8 * kib).want(1)
		b.wantRecv(3, verbs.StatusFlushed)
		b.wantCause("has disconnected$")
		b.wantNoEvent(verbs.EventQPFatal, b.QP)
	})
}
