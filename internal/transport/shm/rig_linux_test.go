package shm

import (
	"testing"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// end is a node with one RC QP, which moves only when a test steps it.
type end struct {
	*Port
	cq *queue.CQ
	// The QP's peer may touch region, but not the bytes around it.
	region *mem.Region
	buffer []byte
	shared *mem.Region
	wire   *fakeWire // once it has been opened
}

// fakeWire takes requests, and completes none.
type fakeWire struct {
	pair     *queue.Pair
	requests bool
	taken    []provider.Opcode
}

func (e *end) openWire(_ provider.GID, _ *provider.QPAttr, requests bool) (queue.Link, error) {
	if e.wire == nil {
		e.wire = &fakeWire{pair: e.pair}
	}
	e.wire.requests = requests
	return e.wire, nil
}

func (f *fakeWire) Transmit() {
	for w := f.pair.Next(); w != nil; w = f.pair.Next() {
		f.taken = append(f.taken, w.Op)
		f.pair.Sent(w)
	}
}

func (*fakeWire) Collect() {}
func (*fakeWire) Resume()  {}
func (*fakeWire) Halt()    {}

const regionSize = 8192

func newEnd(t testing.TB) *end {
	regions, poller := mem.NewTable(), must(sys.NewPoller())
	node := must(NewNode(Config{Regions: regions, Poller: poller}))
	e := &end{cq: queue.NewCQ(256, nil, func() {}), buffer: make([]byte, 3*regionSize)}
	e.region = must(regions.Register(1, e.buffer[regionSize:2*regionSize], provider.AccessAll))
	e.shared = must(regions.Alloc(1, regionSize, provider.AccessAll))
	e.Port = must(node.NewPort(0, func(number provider.QPN) *queue.Pair {
		config := queue.Config{Type: provider.RC, Number: number, PD: 1, Regions: regions, SendCQ: e.cq, RecvCQ: e.cq, Raise: func(provider.EventType) {}}
		return queue.NewPair(config, provider.QPConfig{SendDepth: 16, RecvDepth: 16, MaxSendSGE: 1, MaxRecvSGE: 1})
	}))
	e.Detour = e.openWire
	t.Cleanup(func() {
		e.locked(e.pair.Close)
		e.Close()
		node.Close()
		regions.Close()
		poller.Close()
	})
	return e
}

func (e *end) locked(f func()) {
	e.pair.Lock()
	defer e.pair.Unlock()
	f()
}

func (e *end) connect(peer provider.QPN) {
	e.locked(func() {
		e.pair.Attach(e.Port)
		must(e.Connect(provider.GID{}, &provider.QPAttr{DestQPN: peer}))
		e.pair.Apply(provider.QPAttr{
			State: provider.StateRTS, Access: provider.AccessAll, DestQPN: peer, MTU: 4096,
			MaxReadsIn: 16, MaxReadsOut: 16, Timeout: 10, RNRRetries: 1, RNRTimer: 1,
		})
	})
}

func connectedEnds(t testing.TB) (a, b *end) {
	a, b = newEnd(t), newEnd(t)
	a.connect(b.pair.Number)
	b.connect(a.pair.Number)
	step(a, b)
	return a, b
}

// step lets the ends work, for a tick of time.
func step(ends ...*end) {
	for range 3 {
		for _, e := range ends {
			e.node.Poller.Dispatch()
			e.node.Poll()
		}
	}
	for _, e := range ends {
		e.node.Tick(longestTick)
	}
}

func sge(r *mem.Region, length uint32) provider.SGE {
	return provider.SGE{Addr: sys.Addr(r.Bytes()), Length: length, Key: r.Key()}
}

func (e *end) post(op provider.Opcode, local provider.SGE, remote *mem.Region) {
	w := must(e.pair.BeginSend(1)).At(0)
	w.Op, w.Flags, w.SGL = op, provider.SendSignaled, append(w.SGL[:0], local)
	w.Length, w.Addr, w.RKey = int(local.Length), sys.Addr(remote.Bytes()), remote.Key()
	must(e.pair.EndSend(1))
}

func (e *end) postRecv() {
	w := must(e.pair.BeginRecv()).At(0)
	w.SGL = append(w.SGL[:0], sge(e.region, regionSize))
	e.pair.EndRecv(1)
}

// await steps the ends until e has n completions, and returns them.
func (e *end) await(t testing.TB, n int, others ...*end) (wcs []provider.WC) {
	t.Helper()
	for range 2 * stallTime / longestTick {
		step(append(others, e)...)
		if e.cq.Pending() >= n {
			got := must(e.cq.Begin(n))
			for i := range n {
				wcs = append(wcs, *got.At(i))
			}
			e.cq.EndPoll(n)
			return wcs
		}
	}
	t.Fatalf("%d of %d requests have completed", e.cq.Pending(), n)
	return nil
}
