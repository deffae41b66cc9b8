package sys

import (
	"errors"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Older kernels get the probes.
func TestBothChecksOfMappingsAgree(t *testing.T) {
	page := os.Getpagesize()
	b, err := Private(8 * page)
	if err != nil {
		t.Fatal(err)
	}
	defer Unmap(b)
	b[page+5] = 7
	unix.Mprotect(b[2*page:3*page], unix.PROT_READ)
	unix.Mprotect(b[4*page:5*page], unix.PROT_NONE)
	unix.MunmapPtr(unsafe.Pointer(&b[6*page]), uintptr(page))
	for _, c := range []struct {
		from, to           int
		readable, writable bool
	}{
		{1, 2 * page, true, true}, {page + 5, page + 6, true, true}, {0, 0, true, true},
		{1, 2*page + 1, true, false}, {page, 4 * page, true, false},
		{3 * page, 6 * page, false, false}, {5 * page, 8 * page, false, false},
	} {
		for write, want := range map[bool]bool{false: c.readable, true: c.writable} {
			for name, check := range map[string]func([]byte, bool) error{"CheckMapped": CheckMapped, "the probes": probeMappings} {
				if err := check(b[c.from:c.to], write); errors.Is(err, unix.EFAULT) == want {
					t.Errorf("%s of %d to %d, write %v: %v", name, c.from, c.to, write, err)
				}
			}
		}
	}
	if b[page+5] != 7 {
		t.Error("a probe has changed the memory")
	}
}
