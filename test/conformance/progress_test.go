//go:build linux

package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/test/tally"
	"github.com/weft/weft/verbs"
)

// The target makes no call at all, so it is as good as asleep.
func TestTargetThatNeverPolls(t *testing.T) {
	withMemory(t, func(f *fixture) {
		a, b := f.pair(config{Size: mib})
		oneSided(a, b)
		b.Mem.from(8).want(9)
	})
}

// oneSided runs each one-sided operation without a call at b. It leaves the data of
// seed 9 in b's region, after the first word.
func oneSided(a, b *end) {
	a.f.Helper()
	local, remote := a.Mem.from(8), b.Mem.from(8)
	a.do(operation(1, verbs.OpWrite, local.fill(9), remote))
	a.do(operation(2, verbs.OpRead, local.fill(blank), remote))
	local.want(9)
	if a.site.info.Features.Has(verbs.FeatureAtomics) {
		add := operation(3, verbs.OpFetchAdd, a.Mem.first(8), remote)
		add.Add = 0
		a.do(add)
		a.Mem.first(8).want(9)
	}
}

// spin watches a word, without a call to the device or the scheduler.
var spin = define(func(n *node, s span) (none, error) {
	word := (*atomic.Uint64)(unsafe.Pointer(&n.bytes(s)[0]))
	word.Store(1)
	for deadline := time.Now().Add(patience); word.Load() == 1; {
		if time.Now().After(deadline) {
			return none{}, errors.New("the write never came")
		}
	}
	return none{}, nil
})

func TestTargetThatSpins(t *testing.T) {
	withMemory(t, func(f *fixture) {
		a, b := f.pair(config{})
		done := background(func() error { return second(spin(b.site, b.Mem.first(8))) })
		f.must(eventually(func() error {
			if a.do(operation(0, verbs.OpRead, a.Mem.first(8), b.Mem)); a.Mem.word() != 1 {
				return errors.New("the target does not spin")
			}
			return nil
		}))
		oneSided(a, b)
		a.do(operation(0, verbs.OpWrite, a.Mem.first(8).fill(blank), b.Mem))
		f.must(done())
	})
}

// A rally is one end's part in an exchange of small sends. It does not allocate.
type rally struct {
	ctx context.Context
	qp  *verbs.QP
	cq  *verbs.CQ
	in  []verbs.SGE
	out []verbs.SGE
	wcs [1]verbs.WC
}

func (n *node) newRally(ctx context.Context, p parts) *rally {
	return &rally{ctx: ctx, qp: n.qp(p.QP), cq: n.cq(p.RecvCQ), in: n.sgl([]span{p.Mem.first(8)}), out: n.sgl([]span{p.Mem.at(8, 8)})}
}

func (r *rally) expect() error { return second(r.qp.PostRecv(verbs.RecvWR{SGL: r.in})) }
func (r *rally) hit() error {
	return second(r.qp.Do(r.ctx, verbs.SendWR{Op: verbs.OpSend, SGL: r.out}))
}

func (r *rally) await() error {
	if _, err := r.cq.Wait(r.ctx, r.wcs[:]); err != nil {
		return err
	}
	return r.wcs[0].Err()
}

// dawdle spends a random time, which is often near that for which a waiter polls
// before it sleeps.
func dawdle() {
	for end := time.Now().Add(rand.N(time.Microsecond << rand.N(10))); time.Now().Before(end); {
	}
}

type echoArgs struct {
	Parts  parts
	Rounds int
	Dawdle bool
}

// echo answers each send with another. The receive for the first must be posted.
var echo = define(func(n *node, args echoArgs) (_ none, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r := n.newRally(ctx, args.Parts)
	for round := 0; round < args.Rounds && err == nil; round++ {
		if err = cmp.Or(r.await(), r.expect()); err == nil {
			if args.Dawdle {
				dawdle()
			}
			err = r.hit()
		}
	}
	return none{}, err
})

// No timer may rescue a lost wake-up, so it shows as a hang.
func TestNoLostWakeUps(t *testing.T) {
	everywhere(t, func(f *fixture) {
		const rounds = 600
		a, b := f.pair(config{RTS: patient})
		b.receive(0, b.Mem.first(8))
		done := background(func() error { return second(echo(b.site, echoArgs{b.parts, rounds, true})) })
		r := a.site.node.newRally(f.ctx(), a.parts)
		for range rounds {
			dawdle()
			f.must(cmp.Or(r.expect(), r.hit(), r.await()))
		}
		f.must(done())
	})
}

// Whenever the target stops polling, the device must take over.
func TestHandOverFromAPoller(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.nearMem = registered
		a, b := f.pair(config{RTS: patient})
		cq, wcs := a.recvCQ(), make([]verbs.WC, 1)
		for round := range 100 {
			done := background(func() error {
				return second(repeat(b.site, repeatArgs{b.QP, operation(0, verbs.OpWrite, b.Mem.first(8), a.Mem), 3}))
			})
			for range 1 + round%10 {
				f.must(second(cq.Poll(wcs)))
				dawdle()
			}
			f.must(done())
		}
	})
}

func TestOneProcessor(t *testing.T) {
	cases := "^Test(TargetThat.*|NoLostWakeUps|HandOverFromAPoller|LastByteLandsLast|DoFromManyGoroutines|BothWaysAtOnce)$"
	for _, target := range targets {
		if !target.variant {
			t.Run(target.name, func(t *testing.T) {
				tally.Cells.Sample(t, target.samples(t, twoProcesses))
				c := child{env: []string{"GOMAXPROCS=1"}}
				if target.cable != nil {
					c.namespaces = netns.Net
				}
				rerun(t, c, cases+"/^"+target.name+"$")
			})
		}
	}
}

// cpuShare waits on an empty CQ for a second, and returns the share of a core that
// the process used.
var cpuShare = define(func(n *node, cq handle) (float64, error) {
	used := func() time.Duration {
		var ts unix.Timespec
		unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &ts)
		return time.Duration(ts.Nano())
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	before, start := used(), time.Now()
	if _, err := n.cq(cq).Wait(ctx, make([]verbs.WC, 1)); !errors.Is(err, context.DeadlineExceeded) {
		return 0, fmt.Errorf("the wait ended early, with the error %v", err)
	}
	return float64(used()-before) / float64(time.Since(start)), nil
})

// wantCPUBelow takes the best of a few tries, since the runtime has chores of its own.
func (f *fixture) wantCPUBelow(limit float64, ends ...*end) {
	f.Helper()
	f.must(together(len(ends), func(i int) (err error) {
		var share float64
		for range 3 {
			if share, err = cpuShare(ends[i].site, ends[i].RecvCQ); err != nil || share < limit {
				return err
			}
		}
		return fmt.Errorf("end %d uses %.1f%% of a core, want under %.0f%%", i, 100*share, 100*limit)
	}))
}

func TestIdleCostsNoCPU(t *testing.T) {
	once(t, twoChildren("two-children", child{}), func(f *fixture) {
		a, b := f.pair(config{})
		ping(a, b)
		ping(b, a)
		f.wantCPUBelow(0.01, a, b)
	})
}
