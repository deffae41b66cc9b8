//go:build !race

package limits

import (
	"bytes"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/verbs"
)

func mappings() int { return bytes.Count(must(os.ReadFile("/proc/self/maps")), []byte("\n")) }

func TestAdvertisedRegionsFitAtAnySize(t *testing.T) {
	const size = 2 << 20
	a, b := joinedEnds(t)
	before := mappings()
	for i := range must(b.dev.Info()).Limits.MaxMRs - 1 {
		mr := must(b.pd.AllocMR(size, verbs.AccessAll))
		if i%512 == 0 {
			check(a.roundTrip(mr.Remote(), byte(i/512)))
		}
	}
	if more := mappings() - before; more > 16384 {
		t.Errorf("the regions and a peer's view of them have %d mappings", more)
	}
}

// An arm64 kernel with 39-bit addresses has this many.
func TestChurnFitsASmallAddressSpace(t *testing.T) {
	defer lower(unix.RLIMIT_AS, uint64(status("VmSize"))<<10+1<<39)()
	e := openEnd(t)
	for range 12000 {
		check(must(e.pd.AllocMR(64<<20, verbs.AccessLocalWrite)).Close())
	}
}

func TestSourceThatCannotBeMappedIsStillRead(t *testing.T) {
	a, b := joinedEnds(t)
	check(a.roundTrip(b.mr.Remote(), 1))
	huge := must(a.pd.AllocMR(64<<30, 0))
	copy(huge.Bytes()[5000:], "far")
	must(b.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{b.mr.SGE(0, regionSize)}}))
	defer lower(unix.RLIMIT_AS, uint64(status("VmSize"))<<10+1<<30)()
	check(a.do(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{huge.SGE(5000, 8192)}}))
	if string(b.mr.Bytes()[:3]) != "far" {
		t.Errorf("got %q", b.mr.Bytes()[:3])
	}
}

func TestRegisteringReadsNoListOfMappings(t *testing.T) {
	e, page := openEnd(t), make([]byte, 4096)
	before := counter("io", "rchar")
	for range 100 {
		check(must(e.pd.RegMR(page, verbs.AccessAll)).Close())
	}
	if read := counter("io", "rchar") - before; read > 4096 {
		t.Errorf("the process has read %d bytes", read)
	}
}
