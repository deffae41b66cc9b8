package cm_test

import (
	"errors"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

func TestRegionOutlivesConnections(t *testing.T) {
	eachTransport(t, func(w *world, _ bool) {
		l := w.listenAt("127.0.0.1:0")
		accepted := background(func() (*cm.Conn, error) { return l.Accept(w.ctx) })
		client, server := must(cm.Dial(w.ctx, l.Addr().String())), must(accepted())
		pd, device := client.PD(), l.Device()
		mr := must(pd.AllocMR(8, verbs.AccessAll))
		cq := must(device.CreateCQ(verbs.CQConfig{}))
		copy(mr.Bytes(), "contents")
		check(errors.Join(client.Close(), server.Close(), l.Close()))
		if string(mr.Bytes()) != "contents" {
			w.Errorf("the region holds %q", mr.Bytes())
		}
		check(mr.Close())
		w.want(pd.Close(), verbs.ErrClosed)
		must(device.Info())
		check(cq.Close())
		_, err := device.Info()
		w.want(err, verbs.ErrClosed)
	})
}
