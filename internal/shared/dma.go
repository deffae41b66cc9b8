//go:build !race || !amd64

package shared

import (
	"sync/atomic"
	"unsafe"
)

// CompareAndSwap is the device's atomic on an aligned word of a program's memory.
func CompareAndSwap(word *[8]byte, old, new uint64) bool {
	return atomic.CompareAndSwapUint64((*uint64)(unsafe.Pointer(word)), old, new)
}

// LoadWord is the load that goes with CompareAndSwap.
func LoadWord(word *[8]byte) uint64 { return atomic.LoadUint64((*uint64)(unsafe.Pointer(word))) }
