package iwarp_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/provider"
)

// mapRegion gives the rig a region whose memory can be taken away from an offset on. It is
// protected, not unmapped, so that nothing else can move in.
func (r *rig) mapRegion(offset int) (remove func()) {
	b := must(unix.Mmap(-1, 0, regionSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	r.Cleanup(func() { unix.Munmap(b) })
	r.region = must(r.table.Register(1, b, provider.AccessAll))
	return func() { must(0, unix.Mprotect(b[offset:], unix.PROT_NONE)) }
}

func TestMemoryGoes(t *testing.T) {
	regionGoes(t, func(r *rig) func() { return r.mapRegion(0) }, ddp(1, 1), rdmap(1, 1))

	script(t, "in the middle of a request", "crc=off", func(r *rig) {
		r.mapRegion(regionSize / 2)()
		r.noCRC = true
		r.connect()
		r.post(provider.OpSend)
		r.post(provider.OpWrite, r.sge(0, regionSize))
		r.post(provider.OpSend)
		r.completed(ok, provider.StatusLocalProtection, flushed)
		if list := r.segments(); !list[len(list)-1].more || r.end == nil {
			r.Errorf("the write looks whole, or the stream is open: %v", r.end)
		}
	})
}
