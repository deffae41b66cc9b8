package queue

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

func TestAMessageWaitsForItsReceive(t *testing.T) {
	r := newRig(t, provider.RC)
	same(t, "without a receive", r.respond(message(provider.OpSend, "hello")), NoReceive)
	postReceive(r, 1, r.sge(10, 2), r.sge(0, 8))
	r.wasCalled("Resume")
	same(t, "the first piece", r.respond(Packet{Op: provider.OpSend, First: true, Data: []byte("hel")}), Done)
	r.locked(func() {
		same(t, "the last piece", r.responses.Respond(&Packet{Op: provider.OpSendImm, Last: true, Data: []byte("lo")}), Done)
		r.completes() // The transport acknowledges before the program hears.
	})
	r.completes(completion{1, success})
	same(t, "the memory", string(r.region.Bytes()[10:12])+string(r.region.Bytes()[:3]), "hello")
}

func TestTheChecksOfAOneSidedRequest(t *testing.T) {
	for name, c := range map[string]struct {
		op    provider.Opcode
		spoil func(*rig, *Packet)
		want  Verdict
	}{
		"a local opcode":    {provider.OpBindMW, func(*rig, *Packet) {}, BadRequest},
		"an unknown opcode": {99, func(*rig, *Packet) {}, BadRequest},
		"no first packet":   {provider.OpWrite, func(_ *rig, k *Packet) { k.First = false }, BadRequest},
		"too little data":   {provider.OpWrite, func(_ *rig, k *Packet) { k.Target.Length++ }, BadRequest},
		"too much data":     {provider.OpWrite, func(_ *rig, k *Packet) { k.Target.Length-- }, BadRequest},
		"a crooked atomic":  {provider.OpFetchAdd, func(_ *rig, k *Packet) { k.Target.Addr++ }, BadRequest},
		"a wrong key":       {provider.OpWrite, func(_ *rig, k *Packet) { k.Target.Key++ }, verdictOf(mem.UnknownKey)},
		"past the end":      {provider.OpWrite, func(r *rig, k *Packet) { k.Target = r.sge(249, 8) }, verdictOf(mem.OutOfRange)},
		"no depth":          {provider.OpRead, func(r *rig, _ *Packet) { r.attr.MaxReadsIn = 0 }, NoReadDepth},
		"rights before keys": {provider.OpWrite, func(r *rig, k *Packet) {
			r.attr.Access, k.Target.Key = provider.AccessRemoteRead, 0
		}, NotAllowed},
	} {
		t.Run(name, func(t *testing.T) {
			for _, typ := range []provider.QPType{provider.RC, provider.UC} {
				r := newRig(t, typ)
				k := message(c.op, "12345678")
				k.Target = r.sge(0, len(k.Data))
				c.spoil(r, &k)
				if typ == provider.RC {
					same(t, "the verdict", r.respond(k), c.want)
					same(t, "the state", r.Attr().State, provider.StateError)
					same(t, "the number of events", len(r.events), 1)
				} else {
					same(t, "the verdict on UC", r.respond(k), Done)
					same(t, "the state on UC", r.Attr().State, provider.StateRTS)
				}
				same(t, "the memory is untouched", slices.Max(r.region.Bytes()), 0)
			}
		})
	}
}

// Grants lets a requester do without the responder, so it must agree with Respond.
func TestGrantsSumUpTheChecks(t *testing.T) {
	for _, typ := range []provider.QPType{provider.RC, provider.UC} {
		for _, op := range []provider.Opcode{provider.OpWrite, provider.OpRead, provider.OpFetchAdd, provider.OpCompareSwap} {
			for access := range provider.AccessAll + 1 {
				for reads := range uint8(2) {
					r := newRig(t, typ)
					r.change(func(a *provider.QPAttr) { a.Access, a.MaxReadsIn = access, reads })
					granted := r.responses.Grants()&op.Needs() != 0
					k := message(op, "12345678")
					k.Target = r.sge(0, len(k.Data))
					if served := r.respond(k) == Done && r.Counts()[DropBadRequest] == 0; served != granted {
						t.Errorf("%v on %v with rights %#x and %d reads: granted %v, served %v", op, typ, access, reads, granted, served)
					}
				}
			}
		}
	}
}

func TestALongMessageFailsItsReceive(t *testing.T) {
	r := newRig(t, provider.RC)
	postReceive(r, 1, r.sge(0, 4))
	postReceive(r, 2, r.sge(0, 8))
	same(t, "the verdict", r.respond(message(provider.OpSend, "hello")), TooLong)
	r.completes(completion{1, provider.StatusLocalLength}, completion{2, flushed})
}

func TestNoDatagramFailsAQP(t *testing.T) {
	r := newRig(t, provider.UD)
	postReceive(r, 1, r.sge(0, 4))
	stranger := message(provider.OpSend, "hi")
	stranger.QKey = 5
	for why, k := range map[Counter]Packet{DropBadQKey: stranger, DropTooLong: message(provider.OpSend, "hello"), DropBadRequest: message(provider.OpWrite, "")} {
		same(t, "the verdict", r.respond(k), Done)
		same(t, why.String(), r.Counts()[why], 1)
	}
	r.respond(message(provider.OpSend, "hi"))
	r.completes(completion{1, success})
}

func TestAnSRQServesItsPairsInTurn(t *testing.T) {
	limits := 0
	srq := NewSRQ(rigPD, rigDepth, 1, func() { limits++ })
	share := func(c *Config) { c.SRQ = srq }
	a, b := newRig(t, provider.RC, share), newRig(t, provider.RC, share)
	for _, r := range []*rig{a, b} {
		same(t, "without a receive", r.respond(message(provider.OpSend, "")), NoReceive)
	}
	postReceive(srq, 1)
	postReceive(srq, 2)
	a.wasCalled("Resume")
	b.wasCalled("Resume")
	srq.SetLimit(2)
	b.respond(message(provider.OpSend, ""))
	b.completes(completion{1, success})

	// A pair that fails flushes only the receive that it has taken.
	postReceive(srq, 3)
	a.respond(Packet{Op: provider.OpSend, First: true})
	a.change(func(attr *provider.QPAttr) { attr.State = provider.StateError })
	a.completes(completion{2, flushed})
	same(t, "the events", a.events, []provider.EventType{provider.EventLastReceive})
	same(t, "the limit's events", limits, 1)
}

// FuzzRespond gives a responder any run of packets. It must write only where its keys allow.
func FuzzRespond(f *testing.F) {
	f.Add([]byte{2, 3, 5, 0, 0, 0, 1, 8, 16, 16, 0, 2, 8, 0, 0, 6, 3, 8, 8, 8})
	f.Fuzz(func(t *testing.T, script []byte) {
		r := newRig(t, []provider.QPType{provider.RC, provider.UC, provider.UD}[len(script)%3])
		memory := make([]byte, 192)
		r.region = must(r.config.Regions.Register(rigPD, memory[64:128], provider.AccessAll))
		postReceive(r, 1, r.sge(0, 16), r.sge(48, 16))
		postReceive(r, 2, r.sge(0, 64))
		for s := script; len(s) >= 5 && r.Receiving(); s = s[5:] {
			k := Packet{Op: provider.Opcode(s[0] % 12), First: s[1]&1 != 0, Last: s[1]&2 != 0, Data: bytes.Repeat([]byte{1}, int(s[2]))}
			k.Target, k.CompareAdd = r.sge(int(int8(s[3])), int(s[4])), 1
			r.respond(k)
		}
		if slices.Max(memory[:64]) != 0 || slices.Max(memory[128:]) != 0 {
			t.Error("a byte outside the region has changed")
		}
	})
}
