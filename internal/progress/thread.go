package progress

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/shm"
)

// This file serves the threads of C programs, which poll and sleep outside Go.

// Lease is what C needs to poll a CQ by itself. Like Poll, it sweeps now and then.
type Lease struct {
	cq              *queue.CQ
	node            *shm.Node
	poller          *Poller
	active, waiting *atomic.Int32
	swept           *atomic.Bool
	sweeps          *atomic.Uint32
}

// SweepEvery is after how many polls C sweeps.
const SweepEvery = sweepEvery

func (p *polled) Lease(poller *Poller) provider.Lease {
	return provider.Lease(&Lease{poller.CQ, p.node, poller, &p.active, &p.waiting, &p.swept, &p.sweeps})
}

func (p *polled) Serve(ready func() bool) provider.Sleeper {
	p.node.Running()
	found := p.spin(context.Background(), &p.anyCQ, ready)
	p.returning.Store(found)
	if found || !p.futexTaken.CompareAndSwap(false, true) {
		p.HandOver()
		return nil
	}
	p.node.SetFutex(1)
	p.HandOver()
	return sleeper{p}
}

// sleeper is the one thread that peers in shared memory wake in place of the goroutine.
type sleeper struct{ *polled }

func (s sleeper) Futex() *atomic.Uint32 { return s.node.Futex() }

func (s sleeper) Rouse() {
	s.node.SetFutex(0)
	sys.WakeFutex(s.node.Futex())
}

func (s sleeper) Leave() {
	s.node.SetFutex(0)
	s.futexTaken.Store(false)
	s.returning.Store(true)
	s.HandOver()
}

// allNudges makes Nudge wake every peer that leaves a request lying.
const allNudges = math.MaxUint32
