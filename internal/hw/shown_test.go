//go:build cgo && linux

package hw_test

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/weft/weft/internal/inspect"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

func TestSnapshotCountsBytes(t *testing.T) {
	r := newRig(t, verbs.CQConfig{}, verbs.QPConfig{})
	counters := func() provider.Counters {
		var p inspect.Process
		must(0, json.Unmarshal(verbs.Snapshot(), &p))
		return p.Devices[0].QPs[0].Counters
	}
	some := func(op verbs.Opcode, length int) verbs.SendWR {
		return verbs.SendWR{Op: op, SGL: []verbs.SGE{r.mr.SGE(0, length)}, Remote: r.mr.Remote()}
	}
	must(r.qp.PostSend(some(verbs.OpWrite, 1000), some(verbs.OpRead, 300), some(verbs.OpSendImm, 20)))
	must(r.qp.PostSend(verbs.SendWR{Op: verbs.OpSend, Inline: []byte("abc")}))
	must(r.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{r.mr.SGE(0, 50)}}))
	if got := counters(); len(got) > 0 {
		t.Errorf("got %v before anything has completed", got)
	}
	r.poll()
	want := provider.Counters{"sent": 4, "bytes_sent": 1023, "bytes_read": 300, "received": 1, "bytes_received": 50}
	if got := counters(); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSnapshot(t *testing.T) {
	r := newRig(t, verbs.CQConfig{}, verbs.QPConfig{SendDepth: 8})
	look := func() (p inspect.Process) {
		if err := json.Unmarshal(verbs.Snapshot(), &p); err != nil || len(p.Devices) != 1 {
			t.Fatalf("got %+v, %v", p, err)
		}
		return p
	}
	must(r.qp.PostSend(r.write(1), r.write(2)))
	d := look().Devices[0]
	if q := d.QPs[0]; !d.Kernel || d.Regions[0].Bytes != 4096 || q.Path != "kernel" || q.Sends != (inspect.Fill{Used: 2, Depth: 8}) {
		t.Errorf("after the post: %+v", d)
	}
	r.poll()
	if q := look().Devices[0].QPs[0]; q.State != "RTS" || q.Sends.Used != 0 || q.Counters["sent"] != 2 {
		t.Errorf("after the poll: %+v", q)
	}
	r.qp.ToError()
	if q := look().Devices[0].QPs[0]; q.State != "ERROR" || q.LastError == "" {
		t.Errorf("after a failure: %+v", q)
	}
	r.qp.Close()
	if d := look().Devices[0]; len(d.QPs) != 0 || d.LastError != "" { // The program has asked for that failure.
		t.Errorf("after the close: %+v", d)
	}
}
