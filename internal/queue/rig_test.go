package queue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const (
	rigDepth = 4
	rigPD    = 1
)

// rig is a QP in RTS. The test is its transport, and notes the calls that a transport gets.
type rig struct {
	t testing.TB
	*QP
	requests  *Requester
	responses *Responder
	cq        *CQ
	region    *mem.Region
	calls     []string
	events    []provider.EventType
}

func newRig(t testing.TB, typ provider.QPType, changes ...func(*Config)) *rig {
	r := &rig{t: t, cq: NewCQ(4*rigDepth, nil, func() {})}
	config := Config{Type: typ, Number: 7, PD: rigPD, Regions: mem.NewHeapTable(), SendCQ: r.cq, RecvCQ: r.cq}
	config.Raise = func(event provider.EventType) { r.events = append(r.events, event) }
	for _, change := range changes {
		change(&config)
	}
	r.region = must(config.Regions.Alloc(rigPD, 256, provider.AccessAll))
	r.QP = NewQP(config, provider.QPConfig{SendDepth: rigDepth, RecvDepth: rigDepth, MaxSendSGE: 2, MaxRecvSGE: 2})
	r.requests, r.responses = r.Requester(), r.Responder()
	r.locked(func() {
		r.SetTransport(r)
		r.Apply(provider.QPAttr{State: provider.StateRTS, Access: provider.AccessAll, MaxReadsIn: 1, MaxReadsOut: 1})
	})
	r.calls = nil
	return r
}

func (r *rig) Transmit() { r.calls = append(r.calls, "Transmit") }
func (r *rig) Collect()  { r.calls = append(r.calls, "Collect") }
func (r *rig) Resume()   { r.calls = append(r.calls, "Resume") }
func (r *rig) Halt()     { r.calls = append(r.calls, "Halt") }

func (r *rig) locked(f func()) {
	r.Lock()
	defer r.Unlock()
	f()
}

func (r *rig) change(f func(*provider.QPAttr)) {
	r.locked(func() {
		attr := *r.Attr()
		f(&attr)
		r.Apply(attr)
	})
}

func (r *rig) sge(offset, length int) provider.SGE {
	return provider.SGE{Addr: r.region.Addr() + uint64(offset), Length: uint32(length), Key: r.region.Key()}
}

// post posts a request, by default for the region's first word.
func (r *rig) post(id uint64, op provider.Opcode, flags provider.SendFlags, sgl ...provider.SGE) {
	if sgl == nil {
		sgl = []provider.SGE{r.sge(0, mem.WordSize)}
	}
	w := must(r.BeginSend(1)).At(0)
	*w = provider.SendWR{ID: id, Op: op, Flags: flags, SGL: append(w.SGL[:0], sgl...)}
	for _, s := range sgl {
		w.Length += int(s.Length)
	}
	must(r.EndSend(1))
}

func postReceive(to provider.RecvQueue, id uint64, sgl ...provider.SGE) {
	w := must(to.BeginRecv()).At(0)
	w.ID, w.SGL = id, append(w.SGL[:0], sgl...)
	must(to.EndRecv(1))
}

// transmit takes all that Next gives, and returns the IDs.
func (r *rig) transmit() (ids []uint64) {
	r.locked(func() {
		for w := r.requests.Next(); w != nil; w = r.requests.Next() {
			ids = append(ids, w.ID)
			r.requests.Sent(w)
		}
	})
	return ids
}

func (r *rig) acknowledge() { r.locked(func() { r.requests.Complete(r.requests.Transmitted()) }) }

func (r *rig) respond(k Packet) (v Verdict) {
	r.locked(func() { v = r.responses.Respond(&k) })
	return v
}

func message(op provider.Opcode, data string) Packet {
	return Packet{Op: op, First: true, Last: true, Data: []byte(data)}
}

type completion struct {
	id     uint64
	status provider.Status
}

// completes takes all that the CQ holds.
func (r *rig) completes(want ...completion) {
	r.t.Helper()
	var got []completion
	wcs, _ := r.cq.Begin(r.cq.Size())
	for i := range int(wcs.Len) {
		got = append(got, completion{wcs.At(i).ID, wcs.At(i).Status})
	}
	if wcs.Len > 0 {
		r.cq.EndPoll(int(wcs.Len))
	}
	same(r.t, "the completions", got, want)
}

func (r *rig) wasCalled(want ...string) {
	r.t.Helper()
	same(r.t, "the transport's calls", strings.Join(r.calls, " "), strings.Join(want, " "))
	r.calls = nil
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
