//go:build linux && tools

package conformance

import (
	"math/bits"
	"slices"
	"testing"

	"github.com/weft/weft/verbs"
)

// Fresh pages are slow, so only one region is ever full. The other is read without
// being touched, but for marks that stand for the whole.
func TestLargestMessage(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		l := f.near.info.Limits
		size, pieces := l.MaxMessage, 1<<(bits.Len(uint(min(l.MaxSGE, 16)))-1)
		if f.target.brief() || f.target.lossy() || f.target.relay != nil { // where it would take minutes
			size = min(size, 32*mib)
		}
		a, b := f.join(f.ends(config{Size: size / pieces, MaxSGE: pieces}, config{Size: size}))
		sparse := a.own(call(f, hugeRegion, a.site, hugeArgs{a.PD, registered, size}))
		seed := 0
		marks := func(s span, visit func(span, int)) {
			const count = 61
			for i := range count {
				visit(s.at(size/count*i, 4*kib), seed+i)
			}
			visit(s.from(size-4*kib), seed)
		}
		for _, full := range []span{b.Mem, b.Mem.registerAgain()} {
			for _, op := range bulkOps {
				seed += 100
				marks(sparse, func(s span, seed int) { s.fill(seed) })
				if op == verbs.OpRead {
					complete(op, full, sparse, 0)
				} else {
					complete(op, sparse, full, 0)
				}
				marks(full, span.want)
			}
		}

		// On the way back, all the pieces land in one place, and the last remains.
		sink, tail := slices.Repeat([]span{a.Mem}, pieces), a.Mem.from(a.Mem.Length-4*kib)
		if !f.target.iwarp() { // where a read has one SGE
			equal(f, "the read's length", a.do(request{Op: verbs.OpRead, SGL: sink, Remote: b.Mem.remote()}).Length, size)
			tail.want(seed)
			tail.fill(blank)
		}
		a.receive(1, sink...)
		b.do(send(1, b.Mem))
		equal(f, "the send's length", a.wantRecv(1, verbs.StatusSuccess).Length, size)
		tail.want(seed)
	})
}
