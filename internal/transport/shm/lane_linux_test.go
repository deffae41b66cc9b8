package shm

import (
	"runtime"
	"testing"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/provider"
)

func TestRequestThatBeganInTheRingStaysThere(t *testing.T) {
	const size = 4 * payloadSize
	for _, op := range []provider.Opcode{provider.OpWrite, provider.OpRead} {
		a, b := connectedEnds(t)
		local := must(a.node.Regions.Register(1, make([]byte, size), provider.AccessAll))
		remote := must(b.node.Regions.Register(1, make([]byte, size), provider.AccessAll))
		for range 2 { // the second goes directly
			a.post(op, sge(a.region, 8), b.shared)
			a.await(t, 1, b)
		}
		b.postRecv()
		a.post(provider.OpSend, sge(a.region, 8), b.region)
		a.post(op, sge(local, size), remote)
		if wc := a.await(t, 2, b)[1]; wc.Status != provider.StatusSuccess {
			t.Errorf("%v: %v: %s", op, wc.Status, *wc.Cause)
		}
	}
}

func TestClosedLaneGivesBackItsPayloadPages(t *testing.T) {
	a, b := connectedEnds(t)
	local := must(a.node.Regions.Register(1, make([]byte, payloadSize), 0))
	remote := must(b.node.Regions.Register(1, make([]byte, payloadSize), provider.AccessAll))
	a.post(provider.OpWrite, sge(local, payloadSize), remote)
	a.await(t, 1, b)
	file := a.out.conn.segment.file
	a.locked(a.own.Close)
	step(a, b)
	var stat unix.Stat_t
	if err := unix.Fstat(int(file), &stat); err != nil || stat.Blocks*512 >= payloadSize/2 {
		t.Fatalf("the segment holds %d bytes (%v)", stat.Blocks*512, err)
	}
}

func TestRequestsBeforeAStallAreAnnounced(t *testing.T) {
	a, b := connectedEnds(t)
	a.post(provider.OpWrite, sge(a.region, 8), b.region)
	a.await(t, 1, b)
	b.postRecv()
	free := must(a.own.BeginSend(2))
	for i := range 2 {
		w := free.At(i)
		w.Op, w.Flags, w.Length, w.SGL = provider.OpSend, provider.SendSignaled, 0, w.SGL[:0]
	}
	must(a.own.EndSend(2))
	a.node.Sleep(false)
	if b.node.Poll(); a.node.bell.state.Load()&asleep != 0 {
		t.Fatal("the requester sleeps on, though its first send is complete")
	}
}

func TestConnectionForgetsTheLaneOfAClosedQP(t *testing.T) {
	for _, first := range []string{"requester", "responder"} {
		a, b := connectedEnds(t)
		b.postRecv()
		a.post(provider.OpSend, sge(a.region, 8), b.region)
		a.await(t, 1, b)
		lane := weak.Make(b.in[0]) // which leads to the QP's queues and CQs
		if first == "requester" {
			a.locked(a.own.Close)
			step(a, b)
		}
		b.locked(b.own.Close)
		step(b)
		if runtime.GC(); lane.Value() != nil {
			t.Errorf("the lane is kept when the %s closes first", first)
		}
	}
}

func TestWhatIsAcknowledgedCompletesAtClose(t *testing.T) {
	a, b := connectedEnds(t)
	b.postRecv()
	a.post(provider.OpSend, sge(a.region, 8), b.region)
	b.await(t, 1)
	if a.locked(a.own.Close); a.cq.Pending() != 1 {
		t.Error("a send that the peer has taken is discarded")
	}
}

// The requester's program polls, while its goroutine has had no turn to read the welcome.
func TestOnlyTheFirstRequestNeedsItsTarget(t *testing.T) {
	a, b := newEnd(t), newEnd(t)
	a.connect(b.pair.Number())
	b.connect(a.pair.Number())
	a.post(provider.OpWrite, sge(a.region, 8), b.shared)
	step(b)
	a.node.Poll()
	a.post(provider.OpWrite, sge(a.region, 8), b.shared)
	if done := a.cq.Pending(); done != 2 {
		t.Errorf("%d of 2 writes have completed", done)
	}
	step(a, b)
	if users := a.out.conn.peer.Load().users; users != 2 {
		t.Errorf("the peer of two connections has %d users", users)
	}
}
