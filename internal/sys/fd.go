package sys

import (
	"errors"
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
