package packet

import (
	"sync/atomic"

	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/wire/ether"
)

// An Ethernet link does not give a frame back to the interface that sent it, so a NIC copies
// those that are for its own QPs. Here a sender cannot lock another pair. It leaves the copy in a
// batch, which the host sorts as it does the socket's frames.

// The most that a batch holds.
const (
	loopBytes  = 2 << 20
	loopFrames = 4096
)

// loop holds the frames on their way from one QP to the others.
type loop struct {
	waiting  atomic.Bool // There are frames in filling.
	overflow atomic.Uint64

	// These are under the host's sending.
	stations ethernet.Stations
	filling  batch

	// These are under its receiving.
	sorting batch
	frame   ethernet.Frame
}

type batch struct {
	bytes  []byte
	frames []loopedFrame
}

type loopedFrame struct {
	from *QP
	data []byte
}

func newBatch() batch { return batch{make([]byte, 0, loopBytes), make([]loopedFrame, 0, loopFrames)} }

// steerLoop notes who hears whom, after a change of the QPs or the flows.
func (h *Host) steerLoop() {
	own := h.MAC()
	stations := ethernet.StationsOf(own, h.rules())
	listeners := map[*QP]bool{}
	for _, f := range h.flows {
		listeners[f.qp] = true
	}
	echoes := own == ether.MAC{} // The loopback interface gives every frame back by itself.

	h.sending.Lock()
	defer h.sending.Unlock()
	h.loop.stations = stations
	for _, q := range h.qps {
		others := len(listeners)
		if listeners[q] {
			others--
		}
		q.heard = others > 0 && !echoes
		if q.heard && h.loop.filling.bytes == nil {
			h.loop.filling, h.loop.sorting = newBatch(), newBatch()
		}
	}
}

// loopBack copies a frame that a QP sends, if it is for the host. It needs the lock sending.
func (h *Host) loopBack(from *QP, frame []byte) {
	l, b := &h.loop, &h.loop.filling
	if !l.stations.Hear(frame) {
		return
	}
	if len(b.frames) == loopFrames || len(b.bytes)+len(frame) > loopBytes {
		l.overflow.Add(1)
		return
	}
	start := len(b.bytes)
	b.bytes = append(b.bytes, frame...)
	b.frames = append(b.frames, loopedFrame{from, b.bytes[start:]})
	if len(b.frames) == 1 {
		l.waiting.Store(true)
		h.announceLoop()
	}
}

// announceLoop wakes the goroutine for looped frames, when the socket would for its own.
func (h *Host) announceLoop() {
	if h.watched.Load() && h.loop.waiting.Load() {
		h.Wake()
	}
}

// sortLoop delivers the looped frames, and reports whether there were any. It needs the lock
// receiving, and no pair's.
func (h *Host) sortLoop() bool {
	l := &h.loop
	if !l.waiting.Load() {
		return false
	}
	h.sending.Lock()
	l.filling, l.sorting = l.sorting, l.filling
	l.waiting.Store(false)
	h.sending.Unlock()

	b := &l.sorting
	for _, looped := range b.frames {
		l.frame.Data = looped.data
		h.sort(&l.frame, looped.from)
	}
	clear(b.frames)
	b.bytes, b.frames = b.bytes[:0], b.frames[:0]
	return true
}
