// Package sys holds Weft's kernel calls. On systems other than Linux they return
// errors.ErrUnsupported.
package sys

import (
	"crypto/rand"
	"encoding/binary"
)

// Random32 returns bits that a peer cannot guess.
func Random32() uint32 {
	var b [4]byte
	rand.Read(b[:])
	return binary.NativeEndian.Uint32(b[:])
}
