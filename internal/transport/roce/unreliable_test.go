package roce

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/ib"
)

func TestDropIsExplainedOnceAndOnlyForItsPacket(t *testing.T) {
	datagram := ib.Packet{Opcode: ib.SendOnly.In(ib.UD), Payload: []byte("abcd")}
	foreign, long := datagram, datagram
	foreign.QKey, long.Payload = 5, full
	for want, c := range map[string]struct {
		typ       provider.QPType
		bad, good ib.Packet
	}{
		"its Q_Key is 0x5":       {provider.UD, foreign, datagram},
		"a receive of 296 bytes": {provider.UD, long, datagram},
		"at the responder": {
			provider.UC,
			ib.Packet{Opcode: ib.WriteOnly.In(ib.UC), Length: testMTU, Payload: full},
			ib.Packet{Opcode: ib.SendOnly.In(ib.UC), PSN: 1},
		},
	} {
		var log strings.Builder
		r := newRig(t, c.typ)
		r.host.DropLog = slog.New(slog.NewTextHandler(&log, nil))
		w := must(r.pair.BeginRecv()).At(0)
		w.SGL = append(w.SGL[:0], r.sge(64))
		r.pair.EndRecv(1)
		r.hear(c.bad, c.good)
		r.completed(ok)
		if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, want) {
			t.Errorf("the log should say %q once, and is %q", want, got)
		}
	}
}

func TestOpcodeTablesAgree(t *testing.T) {
	for op, o := range dataOpcodes {
		if o == (opcodes{}) {
			continue
		}
		op := provider.Opcode(op)
		if requestOps[o.last] != op || requestOps[o.only] != op {
			t.Errorf("a %v ends as a %v or a %v", op, requestOps[o.last], requestOps[o.only])
		}
		if requestOps[o.first] != requestOps[o.middle] || requestOps[o.first].IsSend() != op.IsSend() {
			t.Errorf("a %v starts as a %v, and goes on as a %v", op, requestOps[o.first], requestOps[o.middle])
		}
	}
	for op := range ib.Opcode(0x20) {
		if isRequest := op.Traits() != 0 && !op.Is(ib.Response); isRequest && int(op) >= len(requestOps) {
			t.Errorf("requestOps lacks %v", op)
		}
	}
}
