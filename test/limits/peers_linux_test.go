//go:build !race

package limits

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/verbs"
)

func TestPeerWithoutSharedMemoryAgreesOnTheWire(t *testing.T) {
	for _, hardship := range []string{"no files", "small files", "few descriptors"} {
		t.Run(hardship, func(t *testing.T) {
			e := openEnd(t)
			p := startPeer(t, e, hardship)
			check(e.roundTrip(p.Region, 2))
			if p.report.Path != verbs.PathRoCE || hardship != "small files" && e.qp.Path() != verbs.PathRoCE {
				t.Errorf("the paths are %v here and %v there", e.qp.Path(), p.report.Path)
			}
		})
	}
}

func TestPeerCostsFewAddresses(t *testing.T) {
	if p := startPeer(t, openEnd(t), "none"); p.report.Path != verbs.PathShm || p.AddedKiB > 64<<10 {
		t.Errorf("a peer by %v has cost %d MiB", p.report.Path, p.AddedKiB>>10)
	}
}

func TestSparseMemoryStaysOutOfCores(t *testing.T) {
	e := openEnd(t)
	startPeer(t, e, "none")
	check(must(e.pd.AllocMR(1<<30, 0)).Close())
	must(e.pd.AllocMR(1<<30, 0))
	var dumpedKiB, size int
	var ours bool
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/smaps")))) {
		switch fields := strings.Fields(line); fields[0] {
		case "Size:":
			size = must(strconv.Atoi(fields[1]))
		case "VmFlags:":
			if ours && !strings.Contains(line, " dd") {
				dumpedKiB += size
			}
		default:
			ours = strings.Contains(line, "weft-") || ours && strings.HasSuffix(fields[0], ":")
		}
	}
	if dumpedKiB > 1<<10 {
		t.Errorf("a core would have %d MiB of shared memory", dumpedKiB>>10)
	}
}

func TestNothingSucceedsOnceTheTargetIsReaped(t *testing.T) {
	for name, change := range map[string]func(e *end, wr *verbs.SendWR){
		"inline write": func(_ *end, wr *verbs.SendWR) { wr.Inline, wr.SGL = []byte("x"), nil },
		"short write":  func(*end, *verbs.SendWR) {},
		"long write":   func(e *end, wr *verbs.SendWR) { wr.SGL[0] = e.mr.SGE(0, regionSize) },
		"read":         func(_ *end, wr *verbs.SendWR) { wr.Op = verbs.OpRead },
		"atomic":       func(_ *end, wr *verbs.SendWR) { wr.Op = verbs.OpFetchAdd },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := openEnd(t)
			p := startPeer(t, e, "none")
			wr := verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{e.mr.SGE(0, 8)}, Remote: p.Region}
			change(e, &wr)
			run := func() error {
				var wc [1]verbs.WC
				must(e.qp.PostSend(wr))
				must(e.cq.Wait(t.Context(), wc[:]))
				return wc[0].Err()
			}
			for range 100 {
				check(run())
			}
			check(p.Process.Signal(unix.SIGKILL))
			p.Wait()
			if err := run(); err == nil || !strings.Contains(err.Error(), "died") {
				t.Errorf("got %v", err)
			}
		})
	}
}
