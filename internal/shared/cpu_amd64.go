package shared

import "golang.org/x/sys/cpu"

// Pause tells the processor that the caller spins on memory. Otherwise it runs
// several loads ahead, and must undo them all when the awaited store comes.
func Pause()

// Claim asks the processor for the cache lines of b, which the caller will soon write.
//
//go:noescape
func Claim(b []byte)

// fastStrings leaves out processors before AVX-512: on Zen 3, REP MOVSB halves the speed of a
// copy from another core's cache.
var fastStrings = cpu.X86.HasERMS && cpu.X86.HasAVX512F

// MoveBulk is Move from BulkSize on. It copies a megabyte a fifth faster, by REP
// MOVSB, which is slow on some processors unless both sides are aligned alike.
func MoveBulk(dst, src []byte) {
	distance := Addr(dst) - Addr(src)
	if suits := distance%64 == 0 && distance >= uint64(len(src)); suits && fastStrings {
		moveString(dst[:len(src)], src)
	} else {
		Move(dst, src)
	}
}

//go:noescape
func moveString(dst, src []byte)

// MoveStreaming is Move, by stores that bypass the caches where dst begins with a cache line.
func MoveStreaming(dst, src []byte) {
	const line = 64
	whole := len(src) &^ (line - 1)
	if whole == 0 || Addr(dst)%line != 0 {
		Move(dst, src)
		return
	}
	Move(dst[whole:len(src)], src[whole:])
	moveLines(dst[:whole], src[:whole])
}

//go:noescape
func moveLines(dst, src []byte)
