package simnet

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/link"
)

const (
	// inboxSize is the bytes that wait at a socket before it drops, as a kernel's does.
	inboxSize = 16 << 20
	// receiveBatch bounds the bursts of one Receive.
	receiveBatch = 64
)

// inbox is a socket's receive buffer. A frame lies in it as a burst of one packet.
type inbox struct {
	closed atomic.Bool

	mu       sync.Mutex
	bursts   []*link.Burst
	size     int
	overflow uint64
}

// put keeps a copy of a burst, if there is room.
func (in *inbox) put(b link.Burst) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.size+len(b.Data) > inboxSize {
		for range b.Packets {
			in.overflow++
		}
		return
	}
	b.Data = bytes.Clone(b.Data)
	in.bursts = append(in.bursts, &b)
	in.size += len(b.Data)
}

func (in *inbox) Receive(deliver func(*link.Burst)) bool {
	for i := range receiveBatch {
		b := in.take()
		if b == nil {
			return i > 0
		}
		deliver(b)
	}
	return true
}

func (in *inbox) take() *link.Burst {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.bursts) == 0 || in.closed.Load() {
		return nil
	}
	b := in.bursts[0]
	in.bursts[0], in.bursts = nil, in.bursts[1:]
	in.size -= len(b.Data)
	return b
}

func (in *inbox) Stats() link.Stats {
	in.mu.Lock()
	defer in.mu.Unlock()
	return link.Stats{Overflow: in.overflow}
}
