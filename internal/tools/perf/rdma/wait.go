package rdma

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/host"
	"github.com/weft/weft/internal/tools/perf/spec"
)

const (
	// spinsPerRest is a power of two. That many empty polls take far longer than a
	// small message does, so a healthy test seldom rests.
	spinsPerRest = 2048
	// crowdedSpins replaces it where threads wait for each other's cores.
	crowdedSpins = 16
	// crowdedYield is the spins after which such a thread also lets other processes run.
	crowdedYield = 16 * crowdedSpins
	// sleepTick is the longest that -e sleeps between rests.
	sleepTick = 20 * time.Millisecond
	// perftestQuiet is the silence that ends a round of unknown length when the
	// peer is perftest, which does not say how many it sent.
	perftestQuiet = time.Second
)

// waiter keeps clocks and contexts out of the timed loops, by counting the polls
// that find nothing.
type waiter struct {
	spins      uint64 // It counts from the last progress.
	restMask   uint64 // It is one less than the spins between rests.
	crowded    bool   // There are more threads than cores.
	quietSince time.Time
	tick       context.Context
	endTick    context.CancelFunc
}

func newWaiter(crowded bool) waiter {
	if crowded {
		return waiter{restMask: crowdedSpins - 1, crowded: true}
	}
	return waiter{restMask: spinsPerRest - 1}
}

// giveWay offers the core to the peer, and to this end's other threads.
func (w *waiter) giveWay() {
	if w.crowded {
		runtime.Gosched()
		if w.spins%crowdedYield != 0 {
			return
		}
	}
	host.YieldCPU()
}

// spin counts an empty poll, and reports whether it is time to rest.
func (w *waiter) spin() bool {
	w.spins++
	return w.spins&w.restMask == 0
}

// rest does what is too slow for every poll. It ends a wait that is in vain, with
// an error or by lowering r.expected.
func (r *round) rest() error {
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	if r.spins == r.restMask+1 {
		r.quietSince = time.Now()
	}
	if r.awaitsNote() && r.team.pending() {
		r.quietSince = time.Now()
		return r.hearNote()
	}
	quiet := time.Since(r.quietSince)
	streaming := r.opts.Test.Kind == spec.Bandwidth
	mayLose := streaming && r.opts.Lossy()
	restIsLost := r.heard && mayLose && quiet > harness.Lateness
	perftestHasStopped := !r.x.Weft && (r.Span > 0 || mayLose) && quiet > perftestQuiet
	switch {
	case r.expected > r.received && (restIsLost || perftestHasStopped):
		r.expected = r.received
	case quiet > r.stall && !streaming && r.opts.Lossy():
		return fmt.Errorf("a message was lost after %d round trips, and %v does not send it again: use -c RC on a path that drops", r.received, r.opts.Connection)
	case quiet > r.stall:
		return fmt.Errorf("nothing has moved for %v: check that the peer runs the same test, and is not suspended", r.stall.Round(time.Second))
	}
	r.giveWay()
	return nil
}

// sleep waits for completions until the current tick ends. Sharing a tick between
// waits spares each a timer.
func (r *round) sleep() (int, error) {
	if r.tick == nil {
		r.tick, r.endTick = context.WithTimeout(r.ctx, sleepTick)
	}
	n, err := r.cq.Wait(r.tick, r.wcs[:])
	if err != nil && r.tick.Err() != nil {
		r.stopSleeping()
		r.spins |= r.restMask
		return 0, nil
	}
	return n, err
}

func (w *waiter) stopSleeping() {
	if w.tick != nil {
		w.endTick()
		w.tick = nil
	}
}

// settleWithPerftest corrects a ping-pong that ended with err. The rate leaves out the
// waits for perftest to begin, and for an answer after it has stopped by its own clock.
// Its write_lat then hangs up, which is no failure.
func (r *round) settleWithPerftest(err error) error {
	ranOut := r.Span > 0 && r.own.Elapsed >= r.Span-harness.PartingGrace
	if n := r.samples.Total; n > 0 {
		timed := cmp.Or(float64(r.timed), r.samples.Sum)
		r.own.Elapsed = time.Duration(timed * float64(r.own.Messages) / float64(n))
	}
	if err == nil || !ranOut || r.opts.Test.Verb != spec.Write {
		return err
	}
	select {
	case <-r.x.Gone:
		r.expected = r.received
		return nil
	case <-time.After(harness.PartingGrace): // The device may have heard first.
		return err
	}
}
