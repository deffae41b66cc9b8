package ethernet

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

const (
	// sendChunks is how many frames can be on their way out.
	sendChunks = 512
	// headroom is what the kernel leaves free in a chunk, before a received frame.
	headroom = 256
	// releaseTime bounds the wait for a queue whose last socket the kernel is still releasing.
	releaseTime = time.Second
)

// ring is one of the four that an AF_XDP socket shares with the kernel.
type ring[T any] struct {
	memory             []byte
	producer, consumer *atomic.Uint32
	entries            []T
	next               uint32 // It is this side's index, which it publishes now and then.
}

func (r *ring[T]) open(fd sys.FD, offsets unix.XDPRingOffset, page int64, size int) (err error) {
	var entry T
	r.memory, err = mapRing(fd, page, int(offsets.Desc)+size*int(unsafe.Sizeof(entry)))
	if err == nil {
		r.producer, r.consumer = shared.At[atomic.Uint32](r.memory[offsets.Producer:]), shared.At[atomic.Uint32](r.memory[offsets.Consumer:])
		r.entries = shared.Array[T](r.memory[offsets.Desc:], size)
	}
	return err
}

// step returns this side's next entry.
func (r *ring[T]) step() *T {
	r.next++
	return &r.entries[int(r.next-1)&(len(r.entries)-1)]
}

// xsk is an AF_XDP socket in copy mode, on one of an interface's queues.
type xsk struct {
	fd     sys.FD
	memory []byte
	chunk  int

	fill     ring[uint64]
	received ring[unix.XDPDesc]

	send   ring[unix.XDPDesc]
	sent   ring[uint64]
	free   []uint64
	unsent atomic.Uint64
}

// open gives the socket size bytes, in chunks of which some are for sending.
func (x *xsk) open(index, queue, size, chunk int) (err error) {
	x.chunk = chunk
	x.fd, err = sys.Socket(unix.AF_XDP, unix.SOCK_RAW)
	if err != nil {
		return fmt.Errorf("open an AF_XDP socket: %w", err)
	}
	x.memory, err = sys.Private(size)
	if err != nil {
		return err
	}
	if err := setOption(x.fd, unix.SOL_XDP, unix.XDP_UMEM_REG, &unix.XDPUmemReg{Addr: shared.Addr(x.memory), Len: uint64(size), Size: uint32(chunk)}); err != nil {
		return fmt.Errorf("pin %d bytes for AF_XDP: %w (raise ulimit -l)", size, err)
	}
	if err := x.openRings(size / chunk); err != nil {
		return fmt.Errorf("make the rings of AF_XDP: %w", err)
	}
	for at := 0; at < size; at += chunk {
		if queue == 0 && len(x.free) < sendChunks {
			x.free = append(x.free, uint64(at))
		} else {
			*x.fill.step() = uint64(at)
		}
	}
	x.fill.producer.Store(x.fill.next)
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		err = unix.Bind(int(x.fd), &unix.SockaddrXDP{Flags: unix.XDP_COPY, Ifindex: uint32(index), QueueID: uint32(queue)})
		if err == nil {
			return nil
		}
		if err != unix.EBUSY || time.Since(start) > releaseTime {
			return fmt.Errorf("bind AF_XDP to queue %d: %w", queue, err)
		}
	}
}

func (x *xsk) openRings(chunks int) error {
	size := func(ring, entries int) error { return unix.SetsockoptInt(int(x.fd), unix.SOL_XDP, ring, entries) }
	var at unix.XDPMmapOffsets
	err := errors.Join(
		size(unix.XDP_UMEM_FILL_RING, chunks), size(unix.XDP_RX_RING, chunks),
		size(unix.XDP_TX_RING, sendChunks), size(unix.XDP_UMEM_COMPLETION_RING, sendChunks),
		getOption(x.fd, unix.SOL_XDP, unix.XDP_MMAP_OFFSETS, &at))
	if err != nil {
		return err
	}
	return errors.Join(
		x.fill.open(x.fd, at.Fr, unix.XDP_UMEM_PGOFF_FILL_RING, chunks), x.received.open(x.fd, at.Rx, unix.XDP_PGOFF_RX_RING, chunks),
		x.send.open(x.fd, at.Tx, unix.XDP_PGOFF_TX_RING, sendChunks), x.sent.open(x.fd, at.Cr, unix.XDP_UMEM_PGOFF_COMPLETION_RING, sendChunks))
}

func (x *xsk) receive(each func([]byte)) bool {
	n := min(x.received.producer.Load()-x.received.next, receiveBatch)
	if n == 0 {
		return false
	}
	for range n {
		d := x.received.step()
		each(x.memory[d.Addr:][:d.Len])
		*x.fill.step() = d.Addr &^ uint64(x.chunk-1)
	}
	shared.StoreRelease(x.received.consumer, x.received.next)
	shared.StoreRelease(x.fill.producer, x.fill.next)
	return true
}

func (x *xsk) Slot(size int) []byte {
	if len(x.free) == 0 {
		for end := x.sent.producer.Load(); x.sent.next != end; {
			x.free = append(x.free, *x.sent.step())
		}
		shared.StoreRelease(x.sent.consumer, x.sent.next)
		if len(x.free) == 0 {
			return nil
		}
	}
	return x.memory[x.free[len(x.free)-1]:][:size]
}

func (x *xsk) Queue(slot []byte) {
	last := len(x.free) - 1
	*x.send.step(), x.free = unix.XDPDesc{Addr: x.free[last], Len: uint32(len(slot))}, x.free[:last]
}

// Flush asks for as long as the kernel takes frames: it stops after 32, and at one that is dropped.
func (x *xsk) Flush() error {
	shared.StoreRelease(x.send.producer, x.send.next)
	for taken := x.send.consumer.Load(); taken != x.send.next; {
		errno, before := kick(x.fd), taken
		switch taken = x.send.consumer.Load(); {
		case errno == unix.EBUSY && taken != before:
			x.unsent.Add(1)
		case errno == unix.ENETDOWN || errno == unix.ENXIO:
			return errno
		case taken == before:
			return unix.EAGAIN
		}
	}
	return nil
}

func (x *xsk) drops() uint64 {
	var s unix.XDPStatistics
	getOption(x.fd, unix.SOL_XDP, unix.XDP_STATISTICS, &s)
	return s.Rx_dropped + s.Rx_ring_full
}

func (x *xsk) close() {
	for _, b := range [][]byte{x.fill.memory, x.received.memory, x.send.memory, x.sent.memory, x.memory} {
		sys.Unmap(b)
	}
	x.fd.Close()
}
