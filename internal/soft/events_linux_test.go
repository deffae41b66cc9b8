package soft

import (
	"context"
	"slices"
	"testing"

	"github.com/weft/weft/internal/provider"
)

func TestClosedQPLeavesNoEventsBehind(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	infos, err := List()
	check(err)
	lo := slices.IndexFunc(infos, func(d provider.DeviceInfo) bool { return d.Name == "roce_lo" })
	dev, err := Open(infos[lo], provider.Options{})
	check(err)
	defer dev.Close()
	pd, err := dev.AllocPD()
	check(err)
	cq, err := dev.CreateCQ(2, false)
	check(err)
	var qps [2]provider.QP
	for i := range qps {
		qps[i], err = pd.CreateQP(provider.QPConfig{Type: provider.RC, SendCQ: cq, RecvCQ: cq, SendDepth: 1, RecvDepth: 1})
		check(err)
		q := qps[i].(*qp)
		q.Lock()
		q.Break("the test says so")
		q.Unlock()
	}
	check(qps[0].Close())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if event, err := dev.NextEvent(ended); err != nil || event.QP != qps[1] {
		t.Errorf("the first event is not that of the open QP: %v", err)
	}
	if _, err := dev.NextEvent(ended); err == nil {
		t.Error("an event keeps the closed QP")
	}
}
