//go:build linux

package conformance

import (
	"math"
	"os"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/weft/weft/verbs"
)

func TestAllocatedMemory(t *testing.T) {
	once(t, oneDevice, func(f *fixture) {
		pd := f.newEnd(f.near, config{}).pd()
		for range 3 { // so that any reuse of memory shows
			for _, size := range []int{1, 4*kib + 1, 2 * mib} {
				mr, err := pd.AllocMR(size, verbs.AccessAll)
				f.must(err)
				data := mr.Bytes()
				equal(f, "the length", len(data), size)
				equal(f, "the capacity", cap(data), size)
				equal(f, "the remote length", mr.Remote().Length, size)
				equal(f, "the offset in a page", reflect.ValueOf(data).Pointer()%uintptr(os.Getpagesize()), 0)
				f.must(checkBytes(data, blank))
				fillBytes(data, 1)
				f.must(mr.Close())
				fillBytes(data, 2) // still safe
			}
		}
	})
}

type subregionArgs struct {
	PD   handle
	Span span
}

// registerPart registers memory that is already in a region.
var registerPart = define(func(n *node, args subregionArgs) (span, error) {
	return n.addRegion(lookup[*verbs.PD](n, args.PD).RegMR(n.bytes(args.Span), verbs.AccessAll))
})

func (s span) registerAgain() span {
	return s.owner.own(call(s.owner.f, registerPart, s.owner.site, subregionArgs{s.owner.PD, s}))
}

func TestOverlappingRegions(t *testing.T) {
	withMemory(t, func(f *fixture) {
		a, b := f.pair(config{})
		part := b.Mem.at(1001, 5000)
		inner := part.registerAgain()
		transfer(verbs.OpWrite, a.Mem.first(5000), inner, 1)
		part.want(1)
		inner.close()
		part.want(1)
		transfer(verbs.OpRead, a.Mem, b.Mem, 2)
	})
}

func growStack(depth int) byte {
	var frame [kib]byte
	if depth > 0 {
		frame[depth] = growStack(depth - 1)
	}
	return frame[depth/2]
}

// registerAndForget registers a local variable, and keeps no reference to anything.
var registerAndForget = define(func(n *node, pd handle) (verbs.RemoteBuffer, error) {
	var local [4 * kib]byte
	mr, err := lookup[*verbs.PD](n, pd).RegMR(local[:], verbs.AccessAll)
	growStack(500)
	return mr.Remote(), err
})

// litter collects garbage, and then fills the heap with data that must stay intact.
var litter = define(func(n *node, pd handle) (spans []span, err error) {
	runtime.GC()
	runtime.GC()
	for range 32 {
		s, err := n.newRegion(regionArgs{pd, registered, 4 * kib, 0})
		if err != nil {
			return nil, err
		}
		spans = append(spans, s)
	}
	return spans, nil
})

func TestRegionOutlivesItsHandle(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.pair(config{})
		remote := call(f, registerAndForget, b.site, b.PD)
		bystanders := call(f, litter, b.site, b.PD)
		a.do(request{Op: verbs.OpWrite, SGL: []span{a.Mem.first(4 * kib).fill(1)}, Remote: remote})
		bystanders = append(bystanders, call(f, litter, b.site, b.PD)...)
		back := a.Mem.at(4*kib, 4*kib)
		a.do(request{Op: verbs.OpRead, SGL: []span{back}, Remote: remote})
		back.want(1)
		for _, s := range bystanders {
			b.own(s).want(blank)
		}
	})
}

func TestQueueKeepsItsRegionsAlive(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.needRNR()
		a, b := f.pair(config{})
		mr, err := a.pd().RegMR(fillBytes(make([]byte, 4*kib), 1), 0)
		f.must(err)
		f.must(second(a.qp().PostSend(verbs.SendWR{ID: 1, Op: verbs.OpSend, SGL: []verbs.SGE{mr.SGE(0, 4*kib)}})))
		call(f, litter, a.site, a.PD)
		b.receive(1, b.Mem)
		a.wantSend(1, verbs.StatusSuccess)
		b.wantRecv(1, verbs.StatusSuccess)
		b.Mem.first(4 * kib).want(1)
	})
}

// A flow is a request that an end repeats until it fails.
type flow struct {
	from *end
	wait func() (verbs.Status, error) // It waits for the failure.
}

// stream starts a flow, and returns once some of its requests have succeeded.
func (e *end) stream(r request) flow {
	e.f.Helper()
	call(e.f, repeat, e.site, repeatArgs{e.QP, r, 2})
	var status verbs.Status
	var done func() error
	e.counts("sent", func() {
		done = background(func() (err error) {
			status, err = repeat(e.site, repeatArgs{e.QP, r, math.MaxInt})
			return err
		})
	})
	return flow{e, sync.OnceValues(func() (verbs.Status, error) {
		err := done()
		return status, err
	})}
}

func (f *fixture) wantFailure(requests flow, statuses ...verbs.Status) {
	if f.target.iwarp() && byPeer(statuses[0]) {
		statuses = append(statuses, verbs.StatusFlushed, f.status(verbs.StatusFlushed, cutShortStatus, verbs.StatusLocalQPOperation))
	}
	if status, err := requests.wait(); !slices.Contains(statuses, status) {
		f.Helper()
		requests.from.excuseLostNAK(status, statuses...)
		f.Fatalf("the requests ended with the error %v, want one of %v", err, statuses)
	}
}

func TestRegionClosedInMidTransfer(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.eachOp([]verbs.Opcode{verbs.OpWrite, verbs.OpRead}, func(f *fixture, op verbs.Opcode) {
			for side, status := range []verbs.Status{verbs.StatusLocalProtection, verbs.StatusRemoteAccess} {
				f.run([]string{"near", "far"}[side], func(f *fixture) {
					c, statuses := config{Size: mib}, []verbs.Status{status}
					if side == 0 && op == verbs.OpWrite {
						statuses[0] = f.unknownKey()
					} else if side == 1 && op == verbs.OpRead && f.differs(lostReadNAK) {
						c.RTS, _ = f.watchful()
						statuses = append(statuses, verbs.StatusRetryExceeded)
					}
					a, b := f.pair(c)
					requests := a.stream(operation(0, op, a.Mem.fill(1), b.Mem.fill(1)))
					ends := []*end{a, b}
					released := ends[side].Mem.close().fill(2)
					f.wantFailure(requests, statuses...)
					if ends[side].config.Memory == registered && !f.differs(regionOutlivesClose) { // that from AllocMR need only be safe to touch
						released.want(2)
						ends[1-side].Mem.want(1) // the memory's later contents must not leak
					}
				})
			}
		})
	})
}

// The error takes a while, so all the QPs close before any is checked.
func TestQPClosedInMidTransfer(t *testing.T) {
	sparingly(t, func(f *fixture) {
		var checks []func()
		for i := range 8 {
			f.nearMem, f.farMem = memory(i%2), memory(i/2%2)
			op := []verbs.Opcode{verbs.OpWrite, verbs.OpRead}[i/4]
			watchful, _ := f.watchful()
			a, b := f.pair(config{Size: mib, RTS: watchful})
			requests := a.stream(operation(0, op, a.Mem.fill(1), b.Mem.fill(1)))
			closeQP(b)
			b.Mem.fill(2)
			checks = append(checks, func() {
				f.Logf("a %v between %v and %v memory", op, a.config.Memory, b.config.Memory)
				f.wantFailure(requests, verbs.StatusRetryExceeded)
				b.Mem.want(2)
			})
		}
		for _, check := range checks {
			check()
		}
	})
}

func closeQP(e *end) {
	e.f.Helper()
	e.close(e.QP)
}
