package shared

import "golang.org/x/sys/cpu"

// Pause tells the processor that the caller spins on memory. Otherwise it runs
// several loads ahead, and must undo them all when the awaited store comes.
func Pause()

// fastStrings leaves out processors before AVX-512: on Zen 3, REP MOVSB halves the speed of a
// copy from another core's cache.
var fastStrings = cpu.X86.HasERMS && cpu.X86.HasAVX512F

// MoveBulk is Move for any length. It copies a megabyte a fifth faster, by REP
// MOVSB, which is slow on some processors unless both sides are aligned alike.
func MoveBulk(dst, src []byte) {
	distance := Addr(dst) - Addr(src)
	if suits := distance%64 == 0 && distance >= uint64(len(src)); len(src) >= 32<<10 && suits && fastStrings {
		moveString(dst[:len(src)], src)
	} else {
		Move(dst, src)
	}
}

//go:noescape
func moveString(dst, src []byte)
