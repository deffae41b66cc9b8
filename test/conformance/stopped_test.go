//go:build linux

package conformance

import (
	"os"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// One peer is stopped in each phase at once, since each costs a second.
func TestPeerStopped(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		if !f.target.software {
			f.excuse("the kernel answers for a stopped process")
		}
		f.needIB("retries: see TestStoppedStreamPeerIsWaitedFor")
		if f.target.cable == nil {
			f.excuse("a stopped process of this host is waited for: see TestStoppedPeerIsWaitedFor and test/sharing")
		}
		f.withVictim("in each phase", func(f *fixture) {
			c := config{RTS: hasty, Size: 4 * mib}
			unconnected, absent := f.ends(c, c)
			unused, _ := f.pair(c)
			idle, b := f.pair(c)
			ping(idle, b)
			f.farMem = registered
			busy, b := f.pair(c)
			requests := busy.stream(operation(0, verbs.OpWrite, busy.Mem, b.Mem))

			f.stop(f.far)
			start := time.Now()
			unconnected.connect(absent.Endpoint)
			for _, a := range []*end{unconnected, unused, idle} {
				a.post(send(1))
			}
			idle.wantSend(1, verbs.StatusRetryExceeded)
			if took := time.Since(start); took < time.Second/2 {
				f.Errorf("a silent peer was given only %v", took)
			}
			unused.wantSend(1, verbs.StatusRetryExceeded)
			unconnected.wantSend(1, verbs.StatusRetryExceeded)
			f.wantFailure(requests, verbs.StatusRetryExceeded)
			f.within("the errors", start, 2*time.Second)

			f.resume(f.far)
			ping(f.pair(config{}))
		})
		f.withVictim("before any contact", func(f *fixture) {
			a, b := f.ends(config{RTS: hasty}, config{})
			f.stop(f.far)
			start := time.Now()
			a.connect(b.Endpoint)
			a.post(send(1))
			a.wantSend(1, verbs.StatusRetryExceeded)
			a.closeAll()
			f.within("the error", start, 2*time.Second)
		})
	})
}

// In shared memory a stopped peer is waited for in each phase, as its NIC would go on answering.
func TestStoppedPeerIsWaitedFor(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		if !f.target.software || f.target.onWire() || f.target.iwarp() {
			f.excuse("only shared memory")
		}
		f.withVictim("in each phase", func(f *fixture) {
			c := config{RTS: hasty}
			unconnected, ready := f.ends(c, c)
			ready.connect(unconnected.Endpoint)
			unused, unusedPeer := f.pair(c)
			idle, idlePeer := f.pair(c)
			ping(idle, idlePeer)
			for _, b := range []*end{ready, unusedPeer, idlePeer} {
				b.receive(1)
			}
			f.stop(f.far)
			unconnected.connect(ready.Endpoint)
			for _, a := range []*end{unconnected, unused, idle} {
				a.post(send(1))
			}
			time.Sleep(1500 * time.Millisecond)
			idle.wantNone(idle.SendCQ)
			f.resume(f.far)
			for _, a := range []*end{unconnected, unused, idle} {
				a.wantSend(1, verbs.StatusSuccess)
			}
		})
	})
}

func TestPeerPaused(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.eachMemory(func(f *fixture) {
			a, b := f.pair(config{Size: 4 * mib, RTS: patient})
			b.receive(1, b.Mem)
			f.stop(f.far)
			a.post(send(1, a.Mem.fill(1)))
			if f.target.software && !f.target.iwarp() { // where TCP may have room for it all
				a.wantNone(a.SendCQ)
			}
			if f.target.software {
				f.resume(f.far)
			}
			a.wantSend(1, verbs.StatusSuccess) // the kernel answers for a stopped process
			f.resume(f.far)
			b.wantRecv(1, verbs.StatusSuccess)
			b.Mem.want(1)
		})
	})
}

func TestStoppedPeerDoesNotBlockDatagrams(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.need(verbs.FeatureUD)
		a, b := f.pair(config{Type: verbs.UD})
		_, other := f.join(f.newEnd(f.near, config{Type: verbs.UD}), f.newEnd(f.openSite(), config{Type: verbs.UD}))
		ping(a, b)
		f.stop(f.far)
		start := time.Now()
		for range 30 {
			a.post(numbered(0, 100, send(0, a.Mem.first(int(a.Endpoint.MTU))))...)
			a.expect(a.SendCQ, 0, 100, verbs.StatusSuccess)
		}
		if !f.target.onWire() { // where the sender cannot know
			a.awaitCounter(a.QP, "drop_peer_stalled", 1)
		}
		ping(a.aim(other.Endpoint), other)
		f.within("sending past a stopped peer", start, time.Second)
	})
}

func TestWriterStoppedInMidWrite(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		start := func(f *fixture) (*end, flow) {
			c := config{Size: min(16*mib, f.near.info.Limits.MaxMessage)}
			if f.target.onWire() {
				c.RTS, _ = f.watchful()
			}
			a, b := f.pair(c)
			requests := b.stream(operation(0, verbs.OpWrite, b.Mem.fill(1), a.Mem))
			f.stop(f.far)
			return a, requests
		}
		f.withVictim("close the region", func(f *fixture) {
			a, requests := start(f)
			closing := time.Now()
			a.Mem.close()
			f.within("closing", closing, 0)
			next := a.region(16*mib, verbs.AccessAll)
			a.Mem.fill(blank)
			f.resume(f.far)
			f.wantFailure(requests, verbs.StatusRemoteAccess)
			a.Mem.want(blank)
			next.want(blank)
		})
		f.withVictim("close the QP", func(f *fixture) {
			a, requests := start(f)
			closing := time.Now()
			err := a.qp().Close()
			f.within("closing", closing, time.Second)
			f.wantErr("closing again", a.qp().Close(), verbs.ErrClosed)
			a.Mem.fill(blank)
			f.resume(f.far)
			f.wantFailure(requests, verbs.StatusRetryExceeded)
			if err == nil {
				a.Mem.want(blank)
			} else {
				f.wantErr("closing", err, os.ErrDeadlineExceeded)
			}
		})
	})
}
