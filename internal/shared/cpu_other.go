//go:build !amd64

package shared

// Pause is a hint to amd64 processors alone.
func Pause() {}

// MoveBulk is Move.
func MoveBulk(dst, src []byte) { Move(dst, src) }
