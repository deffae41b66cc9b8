//go:build tools

package cm_test

import (
	"errors"
	"testing"

	"github.com/weft/weft/cm"
)

func TestMulticast(t *testing.T) {
	withDatagrams(t, func(w *world) {
		group := "239.1.1.1"
		if w.host.Is6() {
			group = "ff05::1:3"
		}
		a := must(cm.JoinMulticast(w.ctx, group, cm.WithDevice(w.client)))
		b := must(cm.JoinMulticast(w.ctx, group, cm.WithDevice(w.server)))
		if to := a.Destination(); to.QPN != 0xffffff || to.QKey != 0x01234567 {
			w.Errorf("the destination is %+v", to)
		}
		own, other := postRecv(a, 100), postRecv(b, 100)
		w.sendDatagram(a, "all")
		w.wantDatagram(a.RecvCQ(), own, "all")
		w.wantDatagram(b.RecvCQ(), other, "all")
		check(errors.Join(a.Close(), b.Close()))
	})
}
