package mem

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

// Recent remembers a region of the arena whose PD and rights have been checked
// for one use, so that the next such use needs only its range checked.
type Recent struct {
	region *Region
}

// keep remembers a region, if it is the arena's.
func (c *Recent) keep(r *Region) {
	if c.region != r && r.extent != nil {
		c.region = r
	}
}

// Find returns the bytes of s if they are in the region and it is open, or nil.
func (c *Recent) Find(s *provider.SGE) []byte {
	r := c.region
	if r == nil || r.key != s.Key || r.closed.Load() {
		return nil
	}
	start := s.Addr - r.addr
	if end := start + uint64(s.Length); start <= end && end <= uint64(len(r.bytes)) {
		return r.bytes[start:end]
	}
	return nil
}

// StillRegistered reports whether the region that Find found is still open.
func (c *Recent) StillRegistered() bool {
	shared.Order()
	return !c.region.closed.Load()
}
