package shm

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// withFewDescriptors runs f in a process that is near its limit, or with none left, at it.
func withFewDescriptors(t *testing.T, left uint64, f func()) {
	var was unix.Rlimit
	must(0, unix.Getrlimit(unix.RLIMIT_NOFILE, &was))
	lowest := sys.Spare()
	lowest.Close()
	must(0, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(lowest) + left, Max: was.Max}))
	defer unix.Setrlimit(unix.RLIMIT_NOFILE, &was)
	f()
}

func wantOnWire(t *testing.T, ends ...*end) {
	t.Helper()
	for i, e := range ends {
		if e.wire == nil || !e.wire.requests {
			t.Fatalf("end %d has the wire %+v", i, e.wire)
		}
	}
}

func TestDialerWithoutDescriptorsBringsItsPeerToTheWire(t *testing.T) {
	for _, peerIsFirst := range []bool{true, false} {
		a, b := newEnd(t), newEnd(t)
		if peerIsFirst {
			b.connect(a.pair.Number())
		}
		withFewDescriptors(t, 4, func() { a.connect(b.pair.Number()) })
		step(a, b)
		if !peerIsFirst {
			b.connect(a.pair.Number())
		}
		wantOnWire(t, a, b)
	}
}

func TestRefusedRequestsAreSentAgainOnTheWire(t *testing.T) {
	for _, left := range []uint64{4, 0} {
		a, b := newEnd(t), newEnd(t)
		a.connect(b.pair.Number())
		a.post(provider.OpSend, sge(a.region, 8), b.region)
		a.post(provider.OpRead, sge(a.region, 100), b.region)
		withFewDescriptors(t, left, func() { step(b) })
		step(a, b)
		b.connect(a.pair.Number())
		wantOnWire(t, a, b)
		if want := []provider.Opcode{provider.OpSend, provider.OpRead}; !slices.Equal(a.wire.taken, want) {
			t.Errorf("the wire has taken %v", a.wire.taken)
		}
		a.locked(func() { a.pair.Requester().Fail(provider.StatusRetryExceeded, "no answer") })
		if cause := *a.await(t, 2)[0].Cause; !strings.Contains(cause, "ulimit -n") {
			t.Errorf("a later failure has the cause %q", cause)
		}
	}
}

// One direction is at work in shared memory when the other finds that it cannot be.
func TestDirectionAtWorkStays(t *testing.T) {
	a, b := connectedEnds(t)
	write := func() {
		t.Helper()
		a.post(provider.OpWrite, sge(a.region, 8), b.region)
		if wc := a.await(t, 1, b)[0]; wc.Status != provider.StatusSuccess {
			t.Fatal(*wc.Cause)
		}
	}
	write()
	b.out.conn.segment.head().unmapped.Store(1)
	b.post(provider.OpWrite, sge(b.region, 8), a.region)
	step(a, b)
	if wantOnWire(t, b); a.wire == nil || a.wire.requests || len(b.wire.taken) != 1 {
		t.Fatalf("the wires are %+v and %+v", a.wire, b.wire)
	}
	write()
}

func TestSilentPeerIsWaitedFor(t *testing.T) {
	a, b := newEnd(t), newEnd(t)
	a.connect(b.pair.Number())
	a.post(provider.OpWrite, sge(a.region, 8), b.region)
	step(b) // which refuses, not being ready; and then it is, and is stopped
	b.connect(a.pair.Number())
	for range 60 * stallTime / longestTick {
		step(a)
	}
	if wc := a.await(t, 1, b)[0]; wc.Status != provider.StatusSuccess {
		t.Fatal(*wc.Cause)
	}
}

func TestClosedConnectionGivesBackItsSegment(t *testing.T) {
	a := newEnd(t)
	held := func() int64 {
		var stat unix.Stat_t
		must(0, unix.Fstat(int(a.node.files[0]), &stat))
		return stat.Blocks
	}
	a.shared.Bytes()[0] = 1
	before := held()
	t.Run("a peer's life", func(t *testing.T) {
		b := newEnd(t)
		a.connect(b.pair.Number())
		b.connect(a.pair.Number())
		a.post(provider.OpWrite, sge(a.region, regionSize), b.region)
		a.await(t, 1, b)
	})
	if step(a); held() > before+8 || len(a.node.peers) > 0 {
		t.Errorf("the file has %d blocks in place of %d, and there are %d peers", held(), before, len(a.node.peers))
	}
}

func TestLanesDoNotOverlap(t *testing.T) {
	var s segment
	end := int64(0)
	for i := range laneIndex(maxLanes) {
		chunk, start := payloadAt(i)
		at := s.chunkAt(chunk) + int64(start)
		if at < end || start+payloadSize > firstChunk<<chunk {
			t.Fatalf("lane %d begins at %d of chunk %d", i, start, chunk)
		}
		end = at + payloadSize
	}
	if end > segmentSize || segmentSize%sys.HugePage != 0 {
		t.Errorf("the lanes end at %d of %d", end, segmentSize)
	}
}

// A QP that only receives has nothing but a notice to tell it of the wire.
func TestNoticeOutlastsAReset(t *testing.T) {
	reset := func(e *end) {
		e.locked(func() { e.own.Apply(provider.QPAttr{State: provider.StateReset}) })
		e.wire = nil
	}
	for name, reconnect := range map[string]func(a, b *end){
		"it reached the former connection": func(a, b *end) {
			b.connect(a.pair.Number())
			withFewDescriptors(t, 4, func() { a.connect(b.pair.Number()) })
			step(a, b)
			reset(b)
			b.connect(a.pair.Number())
		},
		"it came from the former connection": func(a, b *end) {
			withFewDescriptors(t, 4, func() { b.connect(a.pair.Number()) })
			step(a, b)
			reset(b)
			b.connect(a.pair.Number())
			a.connect(b.pair.Number())
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newEnd(t), newEnd(t)
			reconnect(a, b)
			a.post(provider.OpWrite, sge(a.region, 8), b.region)
			for range stallTime / longestTick {
				step(a, b)
			}
			wantOnWire(t, a, b)
		})
	}
}
