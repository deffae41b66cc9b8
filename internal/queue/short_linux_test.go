package queue

import (
	"testing"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

// A region may close between ShortData and the end of the copy, which the differential test cannot arrange.
func TestShortDataIsCheckedAfterTheCopy(t *testing.T) {
	regions := mem.NewTable()
	defer regions.Close()
	r := newRig(t, provider.RC, func(c *Config) { c.Regions = regions })
	r.post(1, provider.OpSend, 0)
	r.Lock()
	defer r.Unlock()
	w := r.requests.Ready().At(0)
	r.requests.Gather(r.requests.Transmitted(), 0, make([]byte, w.Length))
	if r.requests.ShortData(w) == nil || !r.requests.SourceStillRegistered(w) {
		t.Fatal("the shortcut declines a region that it has just read")
	}
	regions.Release(r.region)
	if r.requests.SourceStillRegistered(w) || r.requests.ShortData(w) != nil {
		t.Error("the shortcut takes a closed region")
	}
}
