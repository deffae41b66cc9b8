package sys

import (
	"errors"
	"unsafe"
)

// FD is a file descriptor. Weft's are all close-on-exec, and its sockets never block.
type FD int

// NoFD is the absence of a descriptor.
const NoFD FD = -1

// SealedFile describes a file in memory. Two descriptors of one file give equal values.
type SealedFile struct {
	device, inode uint64
	Size          int64
}

// HugePage is the size of the huge pages that Weft uses.
const HugePage = 2 << 20

// ErrNothing means that a socket has nothing to read or accept now.
var ErrNothing = errors.New("nothing to read")

// Addr returns the address of b's first byte.
func Addr(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// At views the start of b as a T, which must hold no pointers.
func At[T any](b []byte) *T {
	var t *T
	return (*T)(unsafe.Pointer(&b[:unsafe.Sizeof(*t)][0]))
}

// Array views the start of b as n values of T, which must hold no pointers.
func Array[T any](b []byte, n int) []T {
	var t *T
	return unsafe.Slice(At[T](b[:n*int(unsafe.Sizeof(*t))]), n)
}

// Lend returns b, hidden from escape analysis, for a call through an interface
// that promises to keep no pointer to it.
func Lend(b []byte) []byte {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), len(b))
}
