package sys

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/shared"
)

// CheckMapped checks that all of b can be read, and with write set, written. Its cost does not
// depend on the process's other mappings, nor does it give a large b its pages.
func CheckMapped(b []byte, write bool) error {
	answered, err := queryMappings(b, write)
	if !answered {
		return probeMappings(b, write)
	}
	return err
}

func notMapped(at uint64) error {
	return fmt.Errorf("the memory at %#x is not mapped for reading: %w", at, unix.EFAULT)
}

func readOnly(at uint64) error {
	return fmt.Errorf("the memory at %#x is read-only: register it without write access: %w", at, unix.EFAULT)
}

// mappingQuery is struct procmap_query.
type mappingQuery struct {
	size, _, address uint64
	_, end, rights   uint64
	_                [7]uint64
}

// queryMappings asks for each mapping of b, which Linux answers from 6.11 on.
func queryMappings(b []byte, write bool) (answered bool, _ error) {
	const request, readable, writable = 0xc0686611, 1, 2 // The request is PROCMAP_QUERY.
	maps, err := unix.Open("/proc/thread-self/maps", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, nil
	}
	defer unix.Close(maps)
	for at, end := shared.Addr(b), shared.Addr(b)+uint64(len(b)); at < end; {
		query := mappingQuery{size: uint64(unsafe.Sizeof(mappingQuery{})), address: at}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(maps), request, uintptr(unsafe.Pointer(&query)))
		switch {
		case errno != 0 && errno != unix.ENOENT:
			return false, nil
		case query.rights&readable == 0:
			return true, notMapped(at)
		case write && query.rights&writable == 0:
			return true, readOnly(at)
		}
		at = query.end
	}
	return true, nil
}

// probeMappings finds every hole, and has the kernel try the rights of some pages, the first and the
// last among them. A wrong right between those shows later, as a failed completion.
func probeMappings(b []byte, write bool) error {
	const samples = 16
	if len(b) == 0 {
		return nil
	}
	page := uint64(os.Getpagesize())
	first, last := shared.Addr(b), shared.Addr(b)+uint64(len(b)-1)
	if _, _, errno := unix.Syscall(unix.SYS_MSYNC, uintptr(first&^(page-1)), uintptr(last+1-first&^(page-1)), unix.MS_ASYNC); errno == unix.ENOMEM {
		return fmt.Errorf("the memory from %#x to %#x is not all mapped: %w", first, last, unix.EFAULT)
	}
	for at := first; ; at = min(at+max(page, uint64(len(b))/samples), last) {
		if !canRead(at) {
			return notMapped(at)
		}
		if write && !canWrite(at) {
			return readOnly(at)
		}
		if at/page == last/page {
			return nil
		}
	}
}

// These are futex operations that compare a word, and that add nothing to it in one atomic step.
const (
	futexCompare = 128 | 4
	futexUpdate  = 128 | 5
	futexAddZero = 1 << 28
)

func canRead(at uint64) bool {
	var other uint32
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(at&^3), futexCompare, 0, 0, uintptr(unsafe.Pointer(&other)), 0)
	return errno != unix.EFAULT
}

func canWrite(at uint64) bool {
	var other uint32
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&other)), futexUpdate, 0, 0, uintptr(at&^3), futexAddZero)
	return errno != unix.EFAULT
}
