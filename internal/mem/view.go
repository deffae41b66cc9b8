package mem

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// View is a peer's arena, seen from this process. All that it reads is input.
type View struct {
	files []sys.FD
	size  uint64 // Each file is so long.
	keys  keyMaps

	mu       sync.Mutex
	mappings map[mappingID]*mapping
	sweepAt  int // At so many mappings, dead ones are next looked for.
}

// mapping is a mapping of one of the peer's extents.
type mapping struct {
	id      mappingID
	bytes   []byte
	cursors int
	key     provider.Key // This names the region that was last looked up in it.
}

const (
	minSweep = 8
	// maxMappings keeps a process with many peers well below its limit on mappings.
	maxMappings = 16384
)

// openMappings counts those of all views.
var openMappings atomic.Int32

// NewView maps the files that a peer's Table.Files gave. If it succeeds it owns them.
func NewView(files []sys.FD) (*View, error) {
	if len(files) == 0 || len(files) > fileCount {
		return nil, fmt.Errorf("the peer has sent %d files", len(files))
	}
	v := &View{files: files, size: math.MaxInt64, mappings: map[mappingID]*mapping{}, sweepAt: minSweep}
	for _, fd := range files {
		file, err := fd.Sealed()
		if err != nil {
			return nil, err
		}
		v.size = min(v.size, uint64(file.Size))
	}
	if v.size < firstFree {
		return nil, errors.New("the peer's file is too small")
	}
	if err := v.keys.cover(files[plainFile], minSlots); err != nil {
		return nil, err
	}
	return v, nil
}

// File returns the peer's first file, which stays the view's.
func (v *View) File() sys.FD { return v.files[plainFile] }

// Holds reports whether a range is one that the peer could have set aside.
func (v *View) Holds(offset, size uint64) bool {
	return offset >= firstFree && size <= v.size && offset <= v.size-size
}

// Close unmaps everything. No cursor may be in use.
func (v *View) Close() {
	for _, w := range v.mappings {
		v.unmap(w)
	}
	v.keys.close()
	for _, fd := range v.files {
		fd.Close()
	}
}

func (v *View) unmap(w *mapping) {
	sys.Unmap(w.bytes)
	delete(v.mappings, w.id)
	openMappings.Add(-1)
}

// Copy returns a copy of the bytes that Cursor.Find would, for when they cannot be mapped.
func (v *View) Copy(pd PD, s provider.SGE) []byte {
	var at location
	if v.read(s.Key, &at) == nil || !v.isSound(&at) || at.check(pd, s, 0) != Allowed {
		return nil
	}
	b := make([]byte, s.Length)
	if !v.files[at.mapping.file].ReadAt(b, int64(at.mapping.offset+at.start+s.Addr-at.addr)) {
		return nil
	}
	return b
}

func (v *View) isSound(at *location) bool {
	w := at.mapping
	inFile := w.file < uint64(len(v.files)) && v.Holds(w.offset, w.size)
	if !inFile || w.size == 0 || w.size > MaxSize {
		return false
	}
	return at.start <= w.size && at.length <= w.size-at.start
}

// StillRegistered reports whether the peer still has the region. Bytes read from it count
// only if that is so afterwards.
func (v *View) StillRegistered(key provider.Key) bool {
	shared.Order()
	return v.find(key) != nil
}

func (v *View) acquire(id mappingID, key provider.Key) *mapping {
	v.mu.Lock()
	defer v.mu.Unlock()
	w := v.mappings[id]
	if w == nil {
		v.sweep()
		if openMappings.Load() >= maxMappings {
			return nil
		}
		bytes, err := v.files[id.file].MapSparse(int64(id.offset), int(id.size))
		if err != nil {
			return nil
		}
		openMappings.Add(1)
		w = &mapping{id: id, bytes: bytes}
		v.mappings[id] = w
	}
	w.cursors++
	w.key = key
	return w
}

func (v *View) sweep() {
	crowded := openMappings.Load() >= maxMappings
	if len(v.mappings) < v.sweepAt && !crowded {
		return
	}
	for _, w := range v.mappings {
		if w.cursors == 0 && (crowded || !v.StillRegistered(w.key)) {
			v.unmap(w)
		}
	}
	v.sweepAt = minSweep + 2*len(v.mappings)
}

// Cursor looks up ranges in a View, for one goroutine at a time. It keeps the last
// region's mapping mapped.
type Cursor struct {
	View *View

	key      provider.Key
	entry    *sharedEntry // This held key when it was last looked for.
	grant    grant
	bytes    []byte
	writable []byte // This is bytes, once a write has been allowed.
	mapping  *mapping
}

// Find returns the bytes of s, if they can be mapped and a queue of the PD has the
// right to them, and otherwise nil. They are valid until the cursor's next call.
func (c *Cursor) Find(pd PD, s provider.SGE, need provider.Access) []byte {
	if !c.holds(s.Key) && !c.seek(s.Key) || c.grant.check(pd, s, need) != Allowed {
		return nil
	}
	if c.writable == nil && need == provider.AccessRemoteWrite && !c.CanFault() {
		c.writable = c.bytes
	}
	return c.bytes[s.Addr-c.grant.addr:][:s.Length]
}

// FindWritable is Find for a write to the region that was found last, by the same PD. It
// declines memory that can fault, and its result may be longer than asked.
func (c *Cursor) FindWritable(addr uint64, length int, key provider.Key) []byte {
	start, size := addr-c.grant.addr, uint64(len(c.writable))
	if inRange := start < size && uint64(length) <= size-start; inRange && key == c.key && c.entry.key.Load() == uint32(key) {
		return c.writable[start:]
	}
	return nil
}

func (c *Cursor) holds(key provider.Key) bool {
	return key == c.key && c.entry != nil && c.entry.key.Load() == uint32(key)
}

// CanFault reports whether touching the bytes last found can fault, as huge pages
// do once their region is closed.
func (c *Cursor) CanFault() bool { return c.mapping.id.file == hugeFile }

func (c *Cursor) seek(key provider.Key) bool {
	var at location
	entry := c.View.read(key, &at)
	if entry == nil {
		return false
	}
	// The address and the start must agree, or an aligned address is no aligned pointer.
	if !c.View.isSound(&at) || (at.addr-at.start)%WordSize != 0 {
		return false
	}
	if c.mapping == nil || c.mapping.id != at.mapping {
		c.Release()
		c.mapping = c.View.acquire(at.mapping, key)
		if c.mapping == nil {
			return false
		}
	}
	c.writable = nil
	c.key, c.entry = key, entry
	c.grant, c.bytes = at.grant, c.mapping.bytes[at.start:][:at.length]
	return true
}

// Release lets go of the mapping.
func (c *Cursor) Release() {
	if c.mapping != nil {
		c.View.mu.Lock()
		c.mapping.cursors--
		c.View.mu.Unlock()
	}
	*c = Cursor{View: c.View}
}
