package mem

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

const testPD PD = 7

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// tableAndView returns a table, and a cursor in a peer's view of it.
func tableAndView(t testing.TB) (*Table, *Cursor) {
	table := NewTable()
	var files []sys.FD
	for _, fd := range must(table.Files()) {
		files = append(files, sys.FD(must(unix.Dup(int(fd)))))
	}
	view := must(NewView(files))
	t.Cleanup(func() {
		view.Close()
		table.Close()
	})
	return table, &Cursor{View: view}
}

func whole(r *Region) provider.SGE {
	return provider.SGE{Addr: r.addr, Length: uint32(r.length), Key: r.key}
}

func TestSharedKeysLayout(t *testing.T) {
	if size := unsafe.Sizeof(sharedEntry{}); size != entrySize {
		t.Fatalf("an entry has %d bytes", size)
	}
}

// The owner and a peer must reach the same verdict, while the table grows and
// regions come and go.
func TestViewAgreesWithTable(t *testing.T) {
	table, cursor := tableAndView(t)
	random := rand.New(rand.NewPCG(1, 2))
	var regions []*Region
	for step := range 6000 {
		size := 1 + random.IntN(20000)
		if step%100 == 0 {
			size += 3 << 20
		}
		regions = append(regions, must(table.Alloc(testPD, size, provider.Access(random.IntN(16))|provider.AccessLocalWrite)))
		if r := regions[random.IntN(len(regions))]; !r.Closed() {
			table.Release(r)
		}

		r := regions[random.IntN(len(regions))]
		s, need, pd := whole(r), provider.Access(1)<<random.IntN(4), testPD+PD(random.IntN(8)/7)
		s.Addr += uint64(random.IntN(3) - 1)
		s.Length -= uint32(random.IntN(2))
		_, denial := table.Find(pd, s, need)
		seen := cursor.Find(pd, s, need)
		if (denial == Allowed) != (seen != nil) {
			t.Fatalf("step %d: the owner says %q, and the peer finds %d bytes", step, denial, len(seen))
		}
		if len(seen) > 0 {
			seen[0] = byte(step) | 1
			if r.Slice(s.Addr, 1)[0] != seen[0] {
				t.Fatalf("step %d: the peer's byte is not the owner's", step)
			}
		}
	}
}

func TestLateWriteHitsDeadSpace(t *testing.T) {
	table, cursor := tableAndView(t)
	old := must(table.Alloc(testPD, 4096, provider.AccessAll))
	late := cursor.Find(testPD, whole(old), provider.AccessRemoteWrite)
	table.Release(old)
	fresh := must(table.Alloc(testPD, 4096, provider.AccessAll))
	copy(late, "late")
	if !bytes.Equal(fresh.Bytes(), make([]byte, 4096)) || cursor.View.StillRegistered(old.key) {
		t.Fatal("the closed region's key or memory still counts")
	}
}

func TestViewUnmapsDeadWindows(t *testing.T) {
	table, cursor := tableAndView(t)
	for range 200 {
		r := must(table.Alloc(testPD, sys.HugePage, provider.AccessAll))
		if cursor.Find(testPD, whole(r), 0) == nil {
			t.Fatal("the region is not found")
		}
		table.Release(r)
	}
	if n := len(cursor.View.mappings); n > 2*minSweep {
		t.Fatalf("%d windows are mapped", n)
	}
}

// FuzzView reads a key table that a peer has filled with anything.
func FuzzView(f *testing.F) {
	table, cursor := tableAndView(f)
	r := must(table.Alloc(testPD, 4096, provider.AccessAll))
	entry := unsafe.Slice((*byte)(unsafe.Pointer(&cursor.View.find(r.key).location)), unsafe.Sizeof(location{}))
	sound := bytes.Clone(entry)
	for i := range sound {
		f.Add(uint8(i), []byte{0xff}, uint32(minSlots))
	}
	f.Add(uint8(0), []byte{}, uint32(0))
	f.Fuzz(func(t *testing.T, at uint8, junk []byte, slots uint32) {
		copy(entry, sound)
		copy(entry[int(at)%len(entry):], junk)
		table.arena.keys.latest().slots.Store(slots)
		defer cursor.Release()
		if b := cursor.Find(testPD, whole(r), 0); b != nil && (len(b) != 4096 || !shared.Guard(func() { Copy(make([]byte, 4096), b) })) {
			t.Fatalf("found %d bytes that cannot be read", len(b))
		}
	})
}
