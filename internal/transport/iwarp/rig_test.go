package iwarp_test

import (
	"bytes"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/internal/clock"
	"github.com/weft/weft/internal/faults"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/simnet"
	"github.com/weft/weft/internal/transport/iwarp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var here, there = netip.MustParseAddrPort("10.0.0.1:1"), netip.MustParseAddrPort("10.0.0.2:2")

const (
	regionSize = 1 << 18
	guardSize  = 1 << 12
	timeout    = 2 * time.Second
	wide       = 1 << 20 // a window that does not fill
	// A short payload fits one FPDU, and a long one is summed as it is copied.
	short, long = 101, 40_001

	ok, flushed = provider.StatusSuccess, provider.StatusFlushed
)

// rig is a host with one QP, whose peer is the test.
type rig struct {
	*testing.T
	tcp    simnet.TCP
	faults atomic.Pointer[faults.Spec]
	setups sync.Mutex
	host   *iwarp.Host
	woken  atomic.Bool
	polls  bool // the host is driven as a busy program would
	table  *mem.Table
	memory []byte // the region, and a guard on each side
	region *mem.Region
	cq     *queue.CQ
	pair   *queue.QP
	params provider.CMParams

	listener *iwarp.Listener
	requests []*iwarp.Setup
	setup    *iwarp.Setup
	events   chan provider.CMEvent

	peers link.Streams
	peer  link.Stream
	heard []byte
	end   error // of the peer's stream
	noCRC bool
}

// script runs a subtest on virtual time.
func script(t *testing.T, name, settings string, run func(*rig)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { run(newRig(t, settings)) }) })
}

func newRig(t *testing.T, settings string) *rig {
	r := &rig{T: t, table: mem.NewHeapTable(), memory: make([]byte, regionSize+2*guardSize), events: make(chan provider.CMEvent, 8)}
	r.faults.Store(&faults.Spec{})
	r.tcp = simnet.TCP{Clock: clock.Go(), MSS: 1 << 15, Window: wide, Timeout: time.Hour, Faults: &r.faults}
	r.host = must(iwarp.NewHost(iwarp.Config{Clock: clock.Go(),
		Settings: must(iwarp.ParseSettings("timeout=2s," + settings)), Network: r.tcp.Open, Wake: func() { r.woken.Store(true) }, Setups: &r.setups,
	}))
	r.peers, r.cq = must(r.tcp.Open(func() {})), queue.NewCQ(512, nil, func() {})
	r.region = must(r.table.Register(1, r.memory[guardSize:][:regionSize], provider.AccessAll))
	config := queue.Config{Type: provider.RC, PD: 1, Regions: r.table, SendCQ: r.cq, RecvCQ: r.cq, Raise: func(provider.EventType) {}}
	r.pair = queue.NewQP(config, provider.QPConfig{SendDepth: 64, RecvDepth: 64, MaxSendSGE: 3, MaxRecvSGE: 3})
	r.pair.Apply(provider.QPAttr{State: provider.StateInit, Access: provider.AccessAll})
	r.params = provider.CMParams{MaxReadsIn: 4, MaxReadsOut: 4}
	return r
}

func (r *rig) locked(call func()) {
	r.setups.Lock()
	call()
	r.setups.Unlock()
	r.settle()
}

func (r *rig) notify(event provider.CMEvent) { r.events <- event }
func (r *rig) qp() iwarp.QP                  { return iwarp.QP{Pair: &r.pair.Pair, Connected: func() {}} }

// knock makes the peer a new client of the host.
func (r *rig) knock() link.Stream {
	if r.listener == nil {
		r.listener = &iwarp.Listener{Host: r.host, Backlog: 2, Requested: func(s *iwarp.Setup, _ iwarp.Request) {
			s.Notify, r.requests = r.notify, append(r.requests, s)
		}}
		r.locked(func() { must(0, r.listener.Serve(must(r.host.Bind(here)))) })
	}
	r.peer, r.heard, r.end = must(r.peers.Dialer(there.Addr())), nil, nil
	must(0, r.peer.Connect(here))
	r.settle()
	return r.peer
}

// accept accepts the last request.
func (r *rig) accept() {
	r.setup = r.requests[len(r.requests)-1]
	r.locked(func() { must(0, r.setup.Accept(r.qp(), r.params)) })
}

// dial makes the host a client of the peer.
func (r *rig) dial() {
	l := must(r.peers.Bind(there))
	must(0, l.Listen())
	r.locked(func() { r.setup = r.host.Dial(must(r.host.Dialer(here.Addr())), there, r.qp(), r.params, r.notify) })
	r.peer = must(l.Accept())
}

// connect gives a connection on which nothing is numbered yet.
func (r *rig) connect() {
	r.Helper()
	r.dial()
	r.take()
	reply := frame2(rep, 0, 4, 4)
	if r.noCRC {
		reply[len(rep)] &^= withCRC
	}
	r.say(reply)
	r.event(provider.CMResponse, "")
}

// settle lets the host work until it waits.
func (r *rig) settle() {
	for i := 0; r.polls && r.host.Poll() || r.host.Receive(); i++ {
		if i == 1<<16 {
			r.Fatal("the host spins")
		}
	}
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	r.settle()
}

// say writes as much as the host takes, and returns the rest.
func (r *rig) say(b []byte) []byte {
	for len(b) > 0 {
		n, _ := r.peer.Write(b)
		if r.settle(); n == 0 {
			break
		}
		b = b[n:]
	}
	return b
}

// send says each FPDU in two parts, so that a long one is not there whole when it is seen.
func (r *rig) send(segments ...segment) {
	for _, s := range segments {
		r.trickle(s.bytes())
	}
}

func (r *rig) trickle(b []byte) {
	head := min(len(b)/2, 1000)
	r.say(b[:head])
	r.say(b[head:])
}

// listen reads until the host has no more to say.
func (r *rig) listen() {
	for n := 1; n > 0 && r.end == nil; r.settle() {
		r.heard = slices.Grow(r.heard, 1<<12)
		n, r.end = r.peer.Read(r.heard[len(r.heard):cap(r.heard)])
		r.heard = r.heard[:len(r.heard)+n]
	}
}

func (r *rig) take() (heard []byte) {
	r.listen()
	heard, r.heard = r.heard, nil
	return heard
}

// segments returns the whole FPDUs that have come since the last call.
func (r *rig) segments() (list []segment) {
	r.Helper()
	for r.listen(); len(r.heard) >= 2 && len(r.heard) >= fpduSize(r.heard); {
		fpdu := r.heard[:fpduSize(r.heard)]
		s, checked := parse(fpdu), len(fpdu)
		if r.noCRC {
			checked -= 4
		}
		if !bytes.Equal(s.bytes()[:checked], fpdu[:checked]) || len(fpdu) > max(r.tcp.MSS, 256) {
			r.Fatalf("an FPDU of %d bytes is unsound: %.40x", len(fpdu), fpdu)
		}
		list, r.heard = append(list, s), r.heard[len(fpdu):]
	}
	return list
}

// key and addr name the region to the peer.
func (r *rig) key() uint32  { return uint32(r.region.Key()) }
func (r *rig) addr() uint64 { return shared.Addr(r.region.Bytes()) }

func (r *rig) sge(offset, length int) provider.SGE {
	return provider.SGE{Addr: r.addr() + uint64(offset), Length: uint32(length), Key: r.region.Key()}
}

const peerKey, peerAddr = 0x77, 0x1000

func (r *rig) post(op provider.Opcode, sgl ...provider.SGE) {
	w := must(r.pair.BeginSend(1)).At(0)
	w.Op, w.Flags, w.RKey, w.Addr, w.Length, w.SGL = op, provider.SendSignaled, peerKey, peerAddr, 0, append(w.SGL[:0], sgl...)
	for _, s := range sgl {
		w.Length += int(s.Length)
	}
	must(r.pair.EndSend(1))
	r.settle()
}

func (r *rig) postRecv(sgl ...provider.SGE) {
	w := must(r.pair.BeginRecv()).At(0)
	w.SGL = append(w.SGL[:0], sgl...)
	r.pair.EndRecv(1)
	r.settle()
}

func (r *rig) completions(wcs []provider.WC) []provider.WC {
	if lent := must(r.cq.Begin(512)); lent.Len > 0 {
		for i := range int(lent.Len) {
			wcs = append(wcs, *lent.At(i))
		}
		r.cq.EndPoll(int(lent.Len))
	}
	return wcs
}
