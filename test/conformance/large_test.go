//go:build linux

package conformance

import (
	"bytes"
	"math"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/verbs"
)

type hugeArgs struct {
	PD     handle
	Memory memory
	Size   int
}

var hugeRegion = define(func(n *node, args hugeArgs) (span, error) {
	pd := lookup[*verbs.PD](n, args.PD)
	if args.Memory == allocated {
		return n.addRegion(pd.AllocMR(args.Size, verbs.AccessAll))
	}
	data, err := unix.Mmap(-1, 0, args.Size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return span{}, err
	}
	return n.addRegion(pd.RegMR(data, verbs.AccessAll))
})

// residentBytes also sees pages that only a peer has touched.
var residentBytes = define(func(n *node, s span) (int, error) {
	data := n.bytes(s)
	pages := make([]byte, len(data)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		return 0, errno
	}
	return (len(pages) - bytes.Count(pages, []byte{0})) * os.Getpagesize(), nil
})

func TestHugeRegionStaysUntouched(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.needSoftware()
		size := min(64*gib, math.MaxInt)
		for _, kind := range []memory{allocated, registered} {
			a, b := f.pair(config{})
			huge := b.own(call(f, hugeRegion, b.site, hugeArgs{b.PD, kind, size}))
			equal(f, "resident bytes at first", call(f, residentBytes, b.site, huge), 0)
			for i, offset := range []int{0, size/16 - kib, size - a.Mem.Length} { // the second crosses 4 GiB
				for _, op := range bulkOps {
					transfer(op, a.Mem, huge.at(offset, a.Mem.Length), 10*i+int(op))
				}
			}
			if resident := call(f, residentBytes, b.site, huge); resident > 16*mib {
				f.Errorf("%v: three short ranges made %d bytes resident", kind, resident)
			}
			huge.close()
		}
	})
}
