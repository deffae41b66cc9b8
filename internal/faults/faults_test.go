package faults

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/internal/clock"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/test/linktest"
)

// faultRig notes what comes out of a faulty socket.
type faultRig struct {
	link.Socket
	inner           linktest.Script
	wakes           atomic.Int32
	psns            []uint32
	corrupt, marked int
}

func newFaultRig(t testing.TB, faults Spec) *faultRig {
	r := new(faultRig)
	current := new(atomic.Pointer[Spec])
	current.Store(&faults)
	r.Socket, _ = Packets(&r.inner, current, clock.Go()).Open(link.Address{}, func() { r.wakes.Add(1) })
	t.Cleanup(r.Close)
	return r
}

// feed lets packets arrive, and receives all that is due.
func (r *faultRig) feed(packets int) *faultRig {
	if packets > 0 {
		r.inner.Waiting = linktest.NumberedBurst("10.0.0.1", "10.0.0.2", packets, 16)
	}
	for r.Receive(r.note) {
	}
	return r
}

func (r *faultRig) note(b *link.Burst) {
	for packet := range b.Packets {
		r.psns = append(r.psns, binary.BigEndian.Uint32(packet[8:]))
		if _, ok := b.Check(packet, 0); !ok {
			r.corrupt++
		}
		if b.TrafficClass == link.ECNMarked {
			r.marked++
		}
	}
}

func TestFaultsStrikeEachPacketByItsChance(t *testing.T) {
	const n = 10000
	for spec, struck := range map[string]func(*faultRig) int{
		"loss=0.1":      func(r *faultRig) int { return n - len(r.psns) },
		"duplicate=0.1": func(r *faultRig) int { return len(r.psns) - n },
		"corrupt=0.1":   func(r *faultRig) int { return r.corrupt },
		"ecn=0.1":       func(r *faultRig) int { return r.marked },
	} {
		faults, _ := Parse(spec)
		r := newFaultRig(t, faults).feed(n)
		if got := struck(r); got < 900 || got > 1100 || r.Stats().Faults != uint64(got) {
			t.Errorf("%s struck %d of %d packets, and counted %d", spec, got, n, r.Stats().Faults)
		}
		if faults.Corrupt == 0 && (r.corrupt > 0 || !slices.IsSorted(r.psns)) {
			t.Errorf("%s damaged or reordered packets", spec)
		}
	}
}

func TestFaultsFollowTheSeed(t *testing.T) {
	survivors := func(seed uint64) []uint32 { return newFaultRig(t, Spec{Loss: 0.5, Seed: seed}).feed(100).psns }
	if !slices.Equal(survivors(1), survivors(1)) || slices.Equal(survivors(1), survivors(2)) {
		t.Error("the seed does not decide which packets are lost")
	}
}

func TestFaultsSpareTheOriginalAndTheIncapable(t *testing.T) {
	r, b := newFaultRig(t, Spec{Corrupt: 1, ECN: 1}), linktest.NumberedBurst("::1", "::1", 10, 16)
	b.TrafficClass, r.inner.Waiting = 0, b
	before := bytes.Clone(b.Data)
	if r.feed(0); r.corrupt != 10 || r.marked != 0 || !bytes.Equal(b.Data, before) {
		t.Errorf("%d corrupt and %d marked, or the inner socket's bytes changed", r.corrupt, r.marked)
	}
}

func TestDelayedPacketsWakeTheReceiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFaultRig(t, Spec{Delay: time.Second}).feed(1000)
		after := func(d time.Duration, wakes int32, packets int) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := r.wakes.Swap(0); got != wakes || len(r.feed(0).psns) != packets {
				t.Fatalf("%d wake-ups and %d packets, want %d and %d", got, len(r.psns), wakes, packets)
			}
			synctest.Wait()
			r.wakes.Store(0)
		}
		after(time.Second-1, 0, 0)
		r.feed(1)
		after(1, 1, 1000)
		if !slices.IsSorted(r.psns) {
			t.Error("a plain delay reordered packets")
		}
		after(time.Second, 1, 1001)
		r.feed(1).Watch(false)
		after(time.Second, 0, 1002)
		r.feed(1).Watch(true)
		r.Close()
		after(time.Second, 0, 1002)
	})
}

func TestReorderingLosesNothing(t *testing.T) {
	for _, faults := range []Spec{{Reorder: 0.1}, {Jitter: reorderTime}} {
		synctest.Test(t, func(t *testing.T) {
			r := newFaultRig(t, faults).feed(1000)
			time.Sleep(reorderTime)
			if r.feed(0); slices.IsSorted(r.psns) || len(r.psns) != 1000 || r.corrupt > 0 {
				t.Errorf("%+v: %d packets, of which %d are corrupt, or none moved", faults, len(r.psns), r.corrupt)
			}
		})
	}
}

func TestHeldPacketsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, b := newFaultRig(t, Spec{Delay: time.Second}), linktest.NumberedBurst("::1", "::1", 15, 4096)
		for range 2 * maxHeld / len(b.Data) {
			r.inner.Waiting = b
			r.feed(0)
		}
		time.Sleep(time.Second)
		if got := len(r.feed(0).psns) / 15 * len(b.Data); got > maxHeld || got < maxHeld/2 {
			t.Errorf("%d bytes were held, and the bound is %d", got, maxHeld)
		}
	})
}

func TestLossDoesNotAllocate(t *testing.T) {
	r, b, bursts := newFaultRig(t, Spec{Loss: 0.05}), linktest.NumberedBurst("::1", "::1", 60, 16), 0
	deliver := func(*link.Burst) { bursts++ }
	allocations := testing.AllocsPerRun(100, func() {
		r.inner.Waiting = b
		r.Receive(deliver)
	})
	if most := 101 + int(r.Stats().Faults); allocations != 0 || bursts > most {
		t.Errorf("%v allocations, and %d bursts where %d would do", allocations, bursts, most)
	}
}

func BenchmarkLoss(b *testing.B) {
	r, burst := newFaultRig(b, Spec{Loss: 0.01}), linktest.NumberedBurst("::1", "::1", 15, 4096)
	b.SetBytes(int64(len(burst.Data)))
	for b.Loop() {
		r.inner.Waiting = burst
		r.Receive(func(*link.Burst) {})
	}
}

func TestParseFaults(t *testing.T) {
	got, err := Parse("loss=0.01, duplicate=0.02,reorder=0.03,corrupt=1,ecn=0.5,delay=1ms,jitter=2us,seed=7")
	if want := (Spec{0.01, 0.02, 0.03, 1, 0.5, time.Millisecond, 2 * time.Microsecond, 7}); err != nil || got != want {
		t.Errorf("got %+v and error %v", got, err)
	}
	for spec, want := range map[string]string{
		"loss": "loss=0.01", "loss=1%": "loss=0.01", "loss=5": "from 0 to 1", "ecn=NaN": "from 0 to 1",
		"delay=5": "unit", "jitter=-1s": "from 0", "delay=2h": "to 1h", "seed=-1": "whole number",
		"lose=0.1": "loss, duplicate", "loss=0,": "key=value", "loss=0,loss=1": "twice",
	} {
		if _, err := Parse(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, which should mention %q", spec, err, want)
		}
	}
}

func FuzzParseFaults(f *testing.F) {
	f.Add("")
	f.Add("loss=0.01,duplicate=1,reorder=.5,corrupt=1e-1,ecn=1,delay=1h,jitter=1ns,seed=1")
	f.Fuzz(func(t *testing.T, spec string) {
		faults, err := Parse(spec)
		if err != nil && faults != (Spec{}) || faults.Validate() != nil {
			t.Fatalf("got %+v and error %v", faults, err)
		}
		if r := newFaultRig(t, faults).feed(10); len(r.psns) > 20 {
			t.Fatalf("10 packets became %d", len(r.psns))
		}
	})
}
