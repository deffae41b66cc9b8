package queue

import (
	"runtime"
	"sync"
	"testing"

	"github.com/weft/weft/internal/provider"
)

// A region must not close between ShortData and the end of the copy.
func TestClosingARegionWaitsForTheShortcut(t *testing.T) {
	r := newRig(t, provider.RC)
	r.post(1, provider.OpSend, 0)
	r.Lock()
	w := r.requests.Ready().At(0)
	r.requests.Gather(r.requests.Transmitted(), 0, make([]byte, w.Length))
	var closer sync.WaitGroup
	closer.Go(func() { r.config.Regions.Release(r.region) })
	for range 1000 {
		runtime.Gosched()
		if data, _ := r.requests.ShortData(w); data == nil || r.region.Closed() {
			t.Fatal("the region has gone under the pair's lock")
		}
	}
	r.Unlock()
	closer.Wait()
	if data, _ := r.requests.ShortData(w); data != nil {
		t.Error("the shortcut takes a closed region")
	}
}
