//go:build cgo && linux && !gpu

package gpu

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft/internal/inspect"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/verbs"
)

// reasons returns the waits of all this process's QPs, sorted.
func reasons(t testing.TB) (all []queue.Reason) {
	var own inspect.Process
	check(t, json.Unmarshal(verbs.Snapshot(), &own))
	for _, d := range own.Devices {
		for _, q := range d.QPs {
			for _, w := range q.Waits {
				all = append(all, w.Reason)
			}
		}
	}
	slices.Sort(all)
	return all
}

func (e *end) awaitReasons(want ...queue.Reason) {
	e.t.Helper()
	for got := reasons(e.t); !slices.Equal(got, want); got = reasons(e.t) {
		if e.ctx.Err() != nil {
			e.t.Fatalf("the reasons are %v, want %v", got, want)
		}
		time.Sleep(time.Millisecond)
	}
}

// wantNamed runs requests while the GPU stands still. Their reasons must outlast the first timeouts, and end with the wait.
func wantNamed(a *end, wrs []verbs.SendWR, want ...queue.Reason) {
	a.t.Helper()
	whileStopped(a, wrs, func() {
		a.awaitReasons(want...)
		time.Sleep(5 * queue.LongSilence)
		a.awaitReasons(want...)
	})
	check(a.t, a.next(a.send).Err())
	a.awaitReasons()
}

func TestOwnGPUIsNamed(t *testing.T) {
	onPaths(t, plainPaths, func(t *testing.T, a, b *end) {
		local, remote := a.gpu(kib), b.host(kib).Remote()
		wantNamed(a, []verbs.SendWR{write(local, remote)}, queue.WaitsForGPU)
		wantNamed(a, []verbs.SendWR{read(local, remote)}, queue.WaitsForGPU)
		const congests = 18 * mib
		wantNamed(a, []verbs.SendWR{read(a.gpu(congests), b.host(congests).Remote())}, queue.WaitsForGPU)
	})
}

func TestPeersGPUIsNamed(t *testing.T) {
	onPaths(t, plainPaths, func(t *testing.T, a, b *end) {
		local, remote := a.host(kib), b.gpu(kib).Remote()
		wantNamed(a, []verbs.SendWR{read(local, remote)}, queue.WaitsForOwnSlow, queue.WaitsForSlow)
		// On iWARP the write is complete at once, and only what follows it waits.
		follows := read(local, b.host(kib).Remote())
		wantNamed(a, []verbs.SendWR{write(local, remote), follows}, queue.WaitsForOwnSlow, queue.WaitsForSlow)
	})
}
