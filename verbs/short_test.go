package verbs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// notingQP notes the meaning of each request that it is handed. Its slots keep their stale fields.
type notingQP struct {
	provider.QP
	ring   []provider.SendWR
	tail   uint32
	inline bool // It takes what PostInline offers.
	notes  []string
}

func (q *notingQP) BeginSend(int) (provider.Slots[provider.SendWR], error) {
	return provider.Slots[provider.SendWR]{Ring: q.ring, First: q.tail, Len: uint32(len(q.ring))}, nil
}

func (q *notingQP) EndSend(n int) (int, error) {
	for range n {
		q.note(&q.ring[int(q.tail)%len(q.ring)])
		q.tail++
	}
	return n, nil
}

func (q *notingQP) PostInline(id uint64, op provider.Opcode, flags provider.SendFlags, addr uint64, key provider.Key, data []byte) bool {
	takes := q.inline && len(data) <= len(q.ring[0].Inline)
	if takes {
		q.note(&provider.SendWR{ID: id, Op: op, Flags: flags | provider.SendInline, Addr: addr, RKey: key, Inline: data, Length: len(data)})
	}
	return takes
}

func (q *notingQP) PostSmall(id uint64, flags provider.SendFlags, from provider.SGE) bool {
	takes := q.inline && cap(q.ring[0].SGL) > 0
	if takes {
		q.note(&provider.SendWR{ID: id, Op: provider.OpSend, Flags: flags, SGL: []provider.SGE{from}, Length: int(from.Length)})
	}
	return takes
}

func (q *notingQP) note(w *provider.SendWR) {
	fields := []any{w.ID, w.Op, w.Flags, w.Call != nil, dataOf(w)}
	if w.Op.HasImm() || w.Op.NamesWindow() {
		fields = append(fields, w.Imm)
	}
	if w.Op.Needs() != 0 {
		fields = append(fields, w.Addr, w.RKey)
	}
	if w.Op.IsSend() && !w.Op.NamesWindow() && w.AH != nil {
		fields = append(fields, w.AH, w.QPN, w.QKey)
	}
	q.notes = append(q.notes, fmt.Sprintln(fields...))
}

func dataOf(w *provider.SendWR) string {
	if w.Flags&provider.SendInline != 0 {
		return string(w.Inline[:w.Length])
	}
	return fmt.Sprint(w.Length, w.SGL)
}

type numberedAH struct {
	provider.AH
	number int
}

// randomSend is mostly what a shortcut takes, and otherwise differs from that in few ways.
func randomSend(r *rand.Rand, datagrams bool) SendWR {
	oneIn := func(n int) bool { return r.IntN(n) == 0 }
	sge := func() SGE {
		s := SGE{MR: &MR{addr: r.Uint64(), lkey: provider.Key(r.Uint32())}, Offset: r.IntN(60) - 1, Length: r.IntN(60) - 1}
		if oneIn(60) {
			s.MR = nil
		}
		return s
	}
	wr := SendWR{ID: r.Uint64(), Op: []Opcode{OpSend, OpWrite}[r.IntN(2)], Imm: r.Uint32(), Flags: SendFlags(r.IntN(8))}
	wr.Remote = RemoteBuffer{Addr: r.Uint64(), Key: RKey(r.Uint32()), Length: r.IntN(300)}
	if oneIn(8) {
		wr.Op = Opcode(r.IntN(13))
	}
	if oneIn(40) {
		wr.Flags = SendFlags(r.Uint32())
	}
	if oneIn(4) {
		wr.Inline = []byte("abcdefghijklmnopqrstuvwxyz"[r.IntN(26):])
	}
	if wr.Inline == nil || oneIn(10) {
		wr.SGL = []SGE{sge()}
	}
	if oneIn(15) {
		wr.SGL = []SGE{sge(), sge(), sge()}[:r.IntN(4)]
	}
	if datagrams && oneIn(4) {
		wr.AH, wr.QPN = &AH{impl: numberedAH{number: r.Int()}}, QPN(r.Uint32())
	}
	return wr
}

// The general path is postSend with one request at a time, which takes neither PostInline nor putRun.
func TestShortcutsDecideNothing(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		sizes := &provider.QPConfig{SendDepth: 8, MaxSendSGE: r.IntN(3), MaxInline: r.IntN(25)}
		datagrams := seed%2 == 0
		short := &notingQP{ring: queue.NewSendSlots(sizes), inline: !datagrams}
		general := &notingQP{ring: queue.NewSendSlots(sizes)}
		for range 200 {
			wrs := make([]SendWR, max(1, r.IntN(10)-2))
			for i := range wrs {
				wrs[i] = randomSend(r, datagrams)
			}
			var call *provider.Call
			var n int
			var err error
			if r.IntN(10) == 0 {
				call, wrs = new(provider.Call), wrs[:1]
				n, err = (&QP{impl: short}).postSend(wrs, call)
			} else {
				n, err = (&QP{impl: short}).PostSend(wrs...)
			}
			wantN, wantErr := postSingly(t, general, wrs, call)
			if n != wantN || fmt.Sprint(err) != fmt.Sprint(wantErr) || !slices.Equal(short.notes, general.notes) {
				t.Fatalf("seed %d: shortcuts gave %d, %v, %q, and the general path %d, %v, %q", seed, n, err, short.notes, wantN, wantErr, general.notes)
			}
			short.notes, general.notes = nil, nil
		}
	}
}

// postSingly also compares the shapes of data that putSends copies by itself with putData.
func postSingly(t *testing.T, q *notingQP, wrs []SendWR, call *provider.Call) (int, error) {
	for i := range wrs {
		free, _ := q.BeginSend(1)
		if _, err := putSends(free, wrs[i:i+1], call); err != nil {
			return i, postError("send", i, err)
		}
		slot := free.At(0)
		want := provider.SendWR{SGL: make([]provider.SGE, cap(slot.SGL)), Inline: make([]byte, len(slot.Inline))}
		if err := wrs[i].putData(&want); err != nil || dataOf(slot) != dataOf(&want) {
			t.Fatalf("%+v became %s, but putData gives %+v and error %v", wrs[i], dataOf(slot), want, err)
		}
		q.EndSend(1)
	}
	return len(wrs), nil
}
