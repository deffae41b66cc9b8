package mem

import (
	"sync"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

// Recent remembers a region whose PD and rights have been checked for one use, so that the next such
// use needs only its range checked. Its methods need its Lock. A region takes that lock before it
// closes, so what Find gives is the region's until the lock is released.
type Recent struct {
	Lock *shared.Lock

	key      provider.Key
	canFault bool
	addr     uint64
	bytes    []byte

	region *Region
	index  int          // This is its place among the region's holders, under their lock.
	missed provider.Key // The last use was of this other region.
}

// holders are the Recents that remember a region.
type holders struct {
	mu      sync.Mutex
	list    []*Recent
	closing bool
}

// keep remembers a region from its second use in a row. Two regions in turn would only pay for the change.
func (c *Recent) keep(r *Region) {
	again := c.missed == r.key
	c.missed = r.key
	if c.region == r || c.region != nil && !again {
		return
	}
	c.Forget()
	h := &r.holders
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.closing {
		c.key, c.canFault = r.key, r.extent == nil
		c.addr, c.bytes = r.addr, r.bytes
		c.region, c.index = r, len(h.list)
		h.list = append(h.list, c)
	}
}

// Forget lets go of the region.
func (c *Recent) Forget() {
	if c.region == nil {
		return
	}
	h := &c.region.holders
	h.mu.Lock()
	defer h.mu.Unlock()
	last := len(h.list) - 1
	h.list[c.index] = h.list[last]
	h.list[c.index].index = c.index
	h.list[last], h.list = nil, h.list[:last]
	c.key, c.bytes = 0, nil
	c.region = nil
}

// Find returns the bytes of s if they are in the region, or nil.
func (c *Recent) Find(s *provider.SGE) []byte {
	start := s.Addr - c.addr
	if end := start + uint64(s.Length); s.Key == c.key && start <= end && end <= uint64(len(c.bytes)) {
		return c.bytes[start:end]
	}
	return nil
}

// CanFault reports whether touching what Find gives needs a guard, as the caller's memory does.
func (c *Recent) CanFault() bool { return c.canFault }

// evict makes all Recents forget a region that is about to close. Its caller holds no pair's lock,
// and not the table's.
func (r *Region) evict() {
	for c := r.holders.shut(); c != nil; c = r.holders.shut() {
		c.Lock.Lock()
		if c.region == r {
			c.Forget()
		}
		c.Lock.Unlock()
	}
}

// shut admits no more holders, and returns one of those that are left, or nil.
func (h *holders) shut() *Recent {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closing = true
	if len(h.list) == 0 {
		return nil
	}
	return h.list[len(h.list)-1]
}

// reopen undoes evict, for a region that has not closed after all.
func (r *Region) reopen() {
	r.holders.mu.Lock()
	defer r.holders.mu.Unlock()
	r.holders.closing = r.closed.Load()
}
