package mem

import (
	"bytes"
	"os"
	"testing"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

func TestRetiredRangesMerge(t *testing.T) {
	must := func(b []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	mappings := func() int { return bytes.Count(must(os.ReadFile("/proc/self/maps")), []byte("\n")) }
	fd, err := sys.NewFile("test", extentSize, false)
	must(nil, err)
	defer fd.Close()
	space, before := Space{Quarantine: true}, mappings()
	for range 500 {
		other := must(fd.Map(0, 2*sys.HugePage)) // would come between them
		space.Retire(must(space.Map(fd, 0, extentSize)))
		defer sys.Unmap(other)
	}
	if more := mappings() - before; more > 500+50 {
		t.Errorf("there are %d more mappings, of which 500 are the test's own", more)
	}
}

func TestSpaceRecyclesOldestFirstPastItsBudget(t *testing.T) {
	size := 1 << (class(budget()/4+1) - 1)
	kept := (budget() + size - 1) / size
	space := Space{Quarantine: true}
	var seen []uint64
	for i := range 3 * kept {
		b := must(space.Map(sys.NoFD, 0, size))
		seen = append(seen, shared.Addr(b))
		space.Retire(b)
		b[0] = 1 // still safe to touch
		for back := 1; back <= min(i, kept+1); back++ {
			if reused := seen[i] == seen[i-back]; reused != (back == kept+1) {
				t.Fatalf("range %d and range %d: same is %v", i, i-back, reused)
			}
		}
	}
}
