package mem

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// An arena's files, and the absence of one.
const (
	plainFile = iota
	hugeFile
	fileCount
	noFile = fileCount
)

// The plain file begins with a header, which is the transport's, and the keys. The rest is dealt out.
const (
	HeaderSize = 64 << 10
	firstFree  = (HeaderSize + keysSize + sys.HugePage) &^ (sys.HugePage - 1)
)

const (
	// extentSize is the size of the extents that small regions share. A region of a huge page
	// or more has an extent to itself.
	extentSize = 16 << 20
	// An extent is a mapping, in its owner and in peers, and a process has only 65,530. So past
	// fewExtents, large regions share them too, and their size doubles with each further doublingStep.
	fewExtents   = 1024
	doublingStep = 256
)

// regionSpace outlives devices, because the slice of a closed region does.
var regionSpace = Space{Quarantine: true}

// arena is the shareable memory of a device: sparse files whose offsets are never used twice, so
// that a peer which is late with a copy hits dead space. What they cannot give is private memory.
type arena struct {
	files   [fileCount]sys.FD
	size    uint64        // Each file is so long.
	problem error         // This says why there are no files.
	next    atomic.Uint64 // This is the lowest offset not yet used, in either file.
	keys    keyMaps

	extents      int
	small, large *extent // New regions come from these.
}

// extent is one mapping of a file.
type extent struct {
	id      mappingID
	bytes   []byte
	used    int
	regions int
}

func newArena() *arena {
	a := &arena{files: [fileCount]sys.FD{sys.NoFD, sys.NoFD}, size: uint64(sys.LargestFile() &^ (sys.HugePage - 1))}
	a.next.Store(firstFree)
	a.problem = a.open()
	if a.problem != nil {
		a.files[plainFile].Close()
		a.files[plainFile], a.size = sys.NoFD, 0
	}
	return a
}

func (a *arena) open() (err error) {
	if a.size < firstFree {
		return errFileLimit
	}
	a.files[plainFile], err = sys.NewFile("weft-regions", int64(a.size), false)
	if err != nil {
		return err
	}
	if err := a.keys.cover(a.files[plainFile], minSlots); err != nil {
		return err
	}
	a.keys.latest().slots.Store(minSlots)
	if sys.FreeHugeBytes() > 0 {
		a.files[hugeFile], _ = sys.NewFile("weft-huge-regions", int64(a.size), true) // If this fails, plain pages will do.
	}
	return nil
}

var errFileLimit = errors.New("ulimit -f leaves no room in Weft's sparse file: set it to unlimited")

// take deals out a range of offsets.
func (a *arena) take(size int) (uint64, error) {
	for {
		offset := a.next.Load()
		if offset+uint64(size) > a.size {
			return 0, errFileLimit
		}
		if a.next.CompareAndSwap(offset, offset+uint64(size)) {
			return offset, nil
		}
	}
}

// Files returns the descriptors from which a peer makes its View, or why there are none. They stay the table's.
func (t *Table) Files() ([]sys.FD, error) {
	switch a := t.arena; {
	case a.problem != nil:
		return nil, a.problem
	case a.files[hugeFile] == sys.NoFD:
		return a.files[:hugeFile], nil
	default:
		return a.files[:], nil
	}
}

// SetAside returns the offset of zeros in the first of Files, which no region will use. The size must be
// a multiple of a huge page. It takes no lock.
func (t *Table) SetAside(size int) (int64, error) {
	offset, err := t.arena.take(size)
	return int64(offset), err
}

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

func (a *arena) carve(size int) (*extent, []byte, error) {
	pages := roundUp(size, os.Getpagesize())
	current, least := &a.small, extentSize
	if pages >= sys.HugePage {
		pages = roundUp(size, sys.HugePage)
		current, least = &a.large, pages
	}
	e := *current
	if e == nil || e.used+pages > len(e.bytes) {
		fresh, err := a.newExtent(least, current == &a.large)
		if err != nil {
			return nil, nil, fmt.Errorf("allocate a region of %d bytes: %w", size, err)
		}
		*current = fresh
		a.retireIfEmpty(e)
		e = fresh
	}
	buf := e.bytes[e.used:][:size]
	e.used += pages
	e.regions++
	if e.used == len(e.bytes) {
		*current = nil
	}
	return e, buf, nil
}

func (a *arena) newExtent(least int, large bool) (e *extent, err error) {
	if a.extents >= fewExtents {
		doublings := 1 + (a.extents-fewExtents)/doublingStep
		e, _ = a.mapExtent(plainFile, min(least<<min(doublings, 16), MaxSize))
	} else if large && a.files[hugeFile] != sys.NoFD && least <= sys.FreeHugeBytes() {
		e, _ = a.mapExtent(hugeFile, least)
	}
	if e == nil {
		e, err = a.mapExtent(plainFile, least)
	}
	if err == nil && large && e.id.file != hugeFile {
		sys.PreferHuge(e.bytes)
	}
	return e, err
}

func (a *arena) mapExtent(file uint64, size int) (*extent, error) {
	fd := a.files[file]
	offset, err := a.take(size)
	if err != nil {
		file, fd = noFile, sys.NoFD
	}
	if file == hugeFile && !fd.Fill(int64(offset), size) {
		return nil, errors.New("the huge pages are taken")
	}
	bytes, err := regionSpace.Map(fd, int64(offset), size)
	if err != nil {
		fd.Punch(int64(offset), size)
		return nil, err
	}
	a.extents++
	return &extent{id: mappingID{offset, uint64(size), file}, bytes: bytes}, nil
}

// shared reports whether there is an extent, and peers can map it.
func (e *extent) shared() bool { return e != nil && e.id.file != noFile }

func (a *arena) free(e *extent, buf []byte) {
	e.regions--
	if a.retireIfEmpty(e) {
		return
	}
	start, size := shared.Addr(buf)-shared.Addr(e.bytes), roundUp(len(buf), os.Getpagesize())
	if e.shared() {
		a.files[e.id.file].Punch(int64(e.id.offset+start), size)
	} else {
		sys.Forget(e.bytes[start:][:size])
	}
}

func (a *arena) retireIfEmpty(e *extent) bool {
	if current := e == a.small || e == a.large; e == nil || current || e.regions > 0 {
		return false
	}
	regionSpace.Retire(e.bytes)
	if e.shared() {
		a.files[e.id.file].Punch(int64(e.id.offset), len(e.bytes))
	}
	a.extents--
	return true
}

func (a *arena) close() {
	small, large := a.small, a.large
	a.small, a.large = nil, nil
	a.retireIfEmpty(small)
	a.retireIfEmpty(large)
	a.keys.close()
	for _, fd := range a.files {
		fd.Close()
	}
}
