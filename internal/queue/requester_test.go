package queue

import (
	"testing"

	"github.com/weft/weft/internal/provider"
)

const (
	signaled = provider.SendSignaled
	success  = provider.StatusSuccess
	flushed  = provider.StatusFlushed
)

func TestOnlySignaledRequestsAreAwaitedAndReported(t *testing.T) {
	r := newRig(t, provider.RC)
	r.post(1, provider.OpSend, 0)
	r.transmit()
	same(t, "an unsignalled request is awaited", r.requests.Awaited(), false)
	r.post(2, provider.OpSend, signaled)
	r.transmit()
	same(t, "a signalled one is awaited", r.requests.Awaited(), true)
	r.completes()
	r.acknowledge()
	r.completes(completion{2, success})
	same(t, "the count", r.Counts()[CountSent], 2)
}

func TestAFullQueueAsksForAcknowledgements(t *testing.T) {
	r := newRig(t, provider.RC)
	for id := range uint64(rigDepth) {
		r.post(id, provider.OpSend, 0)
	}
	r.transmit()
	r.calls = nil
	same(t, "there is room", r.HasRoom(), false)
	r.wasCalled("Collect", "Transmit")
	same(t, "they are awaited", r.requests.Awaited(), true)
	r.acknowledge()
	same(t, "there is room afterwards", r.HasRoom(), true)
}

func TestAFenceAndTheReadDepthHoldRequestsBack(t *testing.T) {
	r := newRig(t, provider.RC)
	r.post(1, provider.OpRead, 0)
	r.post(2, provider.OpWrite, 0)
	r.post(3, provider.OpFetchAdd, 0)
	r.post(4, provider.OpWrite, provider.SendFence)
	for _, want := range [][]uint64{{1, 2}, {3}, {4}, nil} {
		same(t, "the requests that start", r.transmit(), want)
		r.acknowledge()
	}
}

func TestARefusedRequestWaitsForThoseBeforeIt(t *testing.T) {
	for typ, state := range map[provider.QPType]provider.State{provider.RC: provider.StateError, provider.UC: provider.StateSQE} {
		r := newRig(t, typ)
		r.post(1, provider.OpSend, signaled)
		r.post(2, provider.OpSend, 0, r.sge(0, 1), r.sge(250, 7))
		r.post(3, provider.OpSend, 0)
		same(t, "the requests that start", r.transmit(), []uint64{1})
		r.completes()
		r.acknowledge()
		r.completes(completion{1, success}, completion{2, provider.StatusLocalProtection}, completion{3, flushed})
		same(t, "the state", r.Attr().State, state)
	}
}

func TestAFailureHaltsTheTransportOnlyAtUnlock(t *testing.T) {
	r := newRig(t, provider.RC)
	postReceive(r, 9, r.sge(0, 8))
	r.post(1, provider.OpSend, 0)
	r.transmit()
	r.calls = nil
	told := 0
	r.locked(func() {
		r.OnFailure(func(string) { told++ })
		r.requests.Fail(provider.StatusRetryExceeded, "silence")
		r.wasCalled()
		r.completes()
	})
	r.wasCalled("Halt")
	r.completes(completion{1, provider.StatusRetryExceeded}, completion{9, flushed})
	r.post(2, provider.OpSend, 0)
	r.completes(completion{2, flushed})
	same(t, "the owner's notices", told, 1)
}

func TestDrainingFinishesWhatHasStarted(t *testing.T) {
	r := newRig(t, provider.RC)
	r.post(1, provider.OpSend, 0)
	r.transmit()
	r.change(func(a *provider.QPAttr) { a.State, a.NotifyDrain = provider.StateSQD, true })
	r.post(2, provider.OpSend, 0)
	same(t, "the requests that start", r.transmit(), nil)
	same(t, "the events while it drains", r.events, nil)
	r.acknowledge()
	same(t, "the events", r.events, []provider.EventType{provider.EventDrained})
	r.change(func(a *provider.QPAttr) { a.State = provider.StateRTS })
	same(t, "the requests that start in RTS", r.transmit(), []uint64{2})
}

func TestRewindGivesTheRequestsAgain(t *testing.T) {
	r := newRig(t, provider.RC)
	r.post(1, provider.OpRead, signaled)
	r.post(2, provider.OpSend, signaled)
	r.transmit()
	r.locked(func() { r.requests.Rewind("a test") })
	same(t, "the requests that start again", r.transmit(), []uint64{1, 2})
	r.acknowledge()
	r.completes(completion{1, success}, completion{2, success})
}

func TestGatherAndScatterCrossSGEs(t *testing.T) {
	r := newRig(t, provider.RC)
	copy(r.region.Bytes(), "abcdefgh")
	r.post(1, provider.OpRead, 0, r.sge(5, 3), r.sge(0, 2))
	r.transmit()
	got := make([]byte, 3)
	r.locked(func() {
		same(t, "Gather", r.requests.Gather(r.requests.Completed(), 1, got), true)
		same(t, "Scatter", r.requests.Scatter(2, []byte("XYZ")), true)
	})
	same(t, "what was gathered", string(got), "gha")
	same(t, "the memory", string(r.region.Bytes()[:8]), "YZcdefgX")
}

func TestAnOverrunCQFailsItsPair(t *testing.T) {
	r := newRig(t, provider.RC)
	for id := range uint64(r.cq.Size()) + 1 {
		same(t, "the state before", r.Attr().State, provider.StateRTS)
		r.post(id, provider.OpSend, signaled)
		r.transmit()
		r.acknowledge()
	}
	same(t, "the state", r.Attr().State, provider.StateError)
	same(t, "the events", r.events, []provider.EventType{provider.EventQPFatal})
}
