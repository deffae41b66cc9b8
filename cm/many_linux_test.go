//go:build tools

package cm_test

import (
	"net/netip"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

func TestChurn(t *testing.T) {
	eachTransport(t, func(w *world, shm bool) {
		w.client, w.server, w.host = open(w.T, w.device("lo"), shm), open(w.T, w.device("lo"), shm), netip.MustParseAddr("127.0.0.1")
		pd := must(w.server.AllocPD())
		mr := must(pd.AllocMR(8, verbs.AccessAll))
		small := cm.WithQPConfig(verbs.QPConfig{SendDepth: 1, RecvDepth: 1})
		l := w.listen(cm.WithPD(pd), small)
		var before usage
		count := rounds(10_000)
		if w.iwarp() {
			count /= 5
		}
		for i := range count {
			client, server := w.pair(l, small)
			must(client.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("churn"), Remote: mr.Remote()}))
			if i == 100 {
				before = measure()
			}
			w.hangUp(client, server, i)
		}
		w.wantFlat(before)
	})
}
