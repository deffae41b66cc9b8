//go:build !race

package shared

// RaceSync does nothing without the race detector.
func RaceSync() {}

// Move copies src to dst, which is as long.
func Move(dst, src []byte) { copy(dst, src) }

// MoveWord is Move for one word, in one store.
func MoveWord(dst, src *[8]byte) { *dst = *src }
