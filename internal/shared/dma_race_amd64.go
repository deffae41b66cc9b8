//go:build race

package shared

// CompareAndSwap is the device's atomic on a program's memory. It is in assembly
// so that the race detector does not see it, and so that Guard can survive its fault.
//
//go:noescape
func CompareAndSwap(word *[8]byte, old, new uint64) bool

// LoadWord is the load that goes with CompareAndSwap.
//
//go:noescape
func LoadWord(word *[8]byte) uint64
