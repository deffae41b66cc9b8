//go:build !amd64

package shared

// Pause is a hint to amd64 processors alone.
func Pause() {}

// MoveBulk is Move.
func MoveBulk(dst, src []byte) { Move(dst, src) }

// MoveStreaming is Move.
func MoveStreaming(dst, src []byte) { Move(dst, src) }

// Claim is a hint to amd64 processors alone.
func Claim([]byte) {}
