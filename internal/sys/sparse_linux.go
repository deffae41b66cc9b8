package sys

import (
	"math/bits"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/shared"
)

// Most of what Weft maps is never touched. These calls keep it from turning real, in a core dump
// or in a process that has called mlockall.

// MapSparse is Map for a range of which little may be used. NoFD gives private zeros.
func (fd FD) MapSparse(offset int64, size int) ([]byte, error) {
	// The rights come last, since under MCL_FUTURE the kernel fills what can be touched.
	b, err := mmap(fd, offset, nil, size, unix.PROT_NONE, fd.mapFlags())
	if err != nil {
		return nil, err
	}
	unix.Munlock(b)
	unix.Madvise(b, unix.MADV_DONTDUMP)
	if err := unix.Mprotect(b, readWrite); err != nil {
		Unmap(b)
		return nil, explain("making a mapping writable", err)
	}
	return b, nil
}

func (fd FD) mapFlags() int {
	if fd == NoFD {
		return unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	}
	return unix.MAP_SHARED
}

// Blank puts private zeros in the place of b. If the kernel refuses, b stays as it was.
func Blank(b []byte) { NoFD.MapOver(b, 0) }

// MapOver is MapSparse, in the place of b, which came from Reserve. It takes one step, since others may touch b meanwhile.
func (fd FD) MapOver(b []byte, offset int64) error {
	at := unsafe.Pointer(&b[0])
	ready, err := fd.MapSparse(offset, len(b))
	if err == nil {
		_, err = unix.MremapPtr(unsafe.Pointer(&ready[0]), uintptr(len(b)), at, uintptr(len(b)), unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED)
		if err == nil {
			return nil
		}
		Unmap(ready)
	}
	// There is no room for both under ulimit -v, or these are huge pages, which older kernels cannot move.
	if _, err := mmap(fd, offset, at, len(b), readWrite, fd.mapFlags()|unix.MAP_FIXED); err != nil {
		return err
	}
	unix.Madvise(b, unix.MADV_DONTDUMP)
	return nil
}

// Reserve takes a range of addresses that is aligned to a huge page.
func Reserve(size int) ([]byte, error) {
	b, err := mmap(NoFD, 0, nil, size+HugePage, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	unix.Munlock(b)
	// Mappings are placed downwards, so keeping the top lets neighbours merge.
	start := HugePage - int(shared.Addr(b)%HugePage)
	Unmap(b[:start])
	Unmap(b[start+size:])
	return b[start : start+size : start+size], nil
}

// Forget frees the pages of a private mapping, which then read as zeros.
func Forget(b []byte) { unix.Madvise(b, unix.MADV_DONTNEED) }

// AddressSpace returns how many bytes the process may map in all.
func AddressSpace() int {
	return int(min(highestAddress(), limit(unix.RLIMIT_AS), limit(unix.RLIMIT_DATA)))
}

// highestAddress goes by where the kernel puts a mapping, which is near the top.
var highestAddress = sync.OnceValue(func() uint64 {
	const least = 1 << 32
	b, _ := mmap(NoFD, 0, nil, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	Unmap(b)
	return max(uint64(1)<<bits.Len64(shared.Addr(b)), least)
})

// LargestFile returns the size past which ulimit -f would end the process.
func LargestFile() int64 { return int64(min(limit(unix.RLIMIT_FSIZE), 1<<62)) }

func limit(resource int) uint64 {
	var l unix.Rlimit
	if unix.Getrlimit(resource, &l) != nil {
		return unix.RLIM_INFINITY
	}
	return l.Cur
}
