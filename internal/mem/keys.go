package mem

import (
	"cmp"
	"sync/atomic"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// sharedKeys is the copy of a Table that peers read, at the start of the arena's
// file. It holds only the arena's regions. Its layout is part of the
// shared-memory protocol.
type sharedKeys struct {
	slots   atomic.Uint32
	_       [60]byte
	entries [maxSlots]sharedEntry
}

// keysSize is the room for sharedKeys in the file.
const keysSize = 64*maxSlots + sys.HugePage

type sharedEntry struct {
	key atomic.Uint32 // zero while the rest is unsettled
	_   uint32
	location
}

// location is a region's grant, and where its memory is.
type location struct {
	grant
	window windowID
	start  uint64 // within the window
}

// windowID is the place of an extent.
type windowID struct {
	offset, size, file uint64
}

// publish and withdraw leave alone a region that is not shared, even if there is no arena.
func (a *arena) publish(r *Region, slots int) {
	if e := cmp.Or(r.extent, r.partOf); r.shared {
		entry := &a.keys.entries[slotOf(r.key, slots)]
		sys.Order()
		entry.location = location{r.grant, e.id, sys.Addr(r.bytes) - sys.Addr(e.bytes)}
		entry.key.Store(uint32(r.key))
	}
}

func (a *arena) withdraw(r *Region, slots int) {
	if r.shared {
		a.keys.entries[slotOf(r.key, slots)].key.Store(0)
	}
}

// find returns the entry that held key a moment ago, or nil.
func (k *sharedKeys) find(key provider.Key) *sharedEntry {
	for slots := k.slots.Load(); key != 0; {
		if entry := &k.entries[slotOf(key, int(slots))&(maxSlots-1)]; entry.key.Load() == uint32(key) {
			return entry
		}
		// The owner moves entries when it doubles the table.
		now := k.slots.Load()
		if now/2 < slots || now == slots {
			break
		}
		slots = now
	}
	return nil
}

// read is find, and also copies the location.
func (k *sharedKeys) read(key provider.Key, to *location) *sharedEntry {
	for range 3 {
		entry := k.find(key)
		if entry == nil {
			break
		}
		*to = entry.location
		if sys.Order(); entry.key.Load() == uint32(key) {
			return entry
		}
	}
	return nil
}
