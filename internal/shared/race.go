//go:build race

package shared

import (
	"sync/atomic"
	"unsafe"
)

var raceWord atomic.Uint64

// RaceSync orders the caller after every earlier caller, for the race detector,
// which sees no ordering in shared memory. Posts and completions call it.
func RaceSync() { raceWord.Add(1) }

// Move copies src to dst, which is as long, unseen by the race detector, as a
// NIC's DMA would be.
func Move(dst, src []byte) {
	memmove(unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)), uintptr(min(len(dst), len(src))))
}

//go:linkname memmove runtime.memmove
//go:noescape
func memmove(to, from unsafe.Pointer, n uintptr)

// MoveWord is Move for one word, in one store.
func MoveWord(dst, src *[8]byte) { Move(dst[:], src[:]) }
