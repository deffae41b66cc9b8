// Package packet is the transport of raw packet QPs: a send is one Ethernet frame, and flow
// rules decide which QPs receive a frame.
//
// Locks are taken in this order: receiving, a pair's, sending, watching.
package packet

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ether"
)

// retryTime is the pause after an interface has had no room, since nothing announces room.
const retryTime = 200 * time.Microsecond

// Config holds what a Host needs.
type Config struct {
	Network ethernet.Network
	Now     func() time.Duration
	MAC     func() ether.MAC // the interface's; zero for loopback
	// Wake makes the device's goroutine call Serve. It must not block.
	Wake func()
}

// Host is a device's presence on Ethernet. Its socket is open while it has ports.
type Host struct {
	Config
	open, watched atomic.Bool
	stalled       atomic.Bool // frames wait for room
	asleep        atomic.Bool // the goroutine has no timer for that

	socket   ethernet.Socket // changes under all three locks
	sending  sys.Lock
	watching sync.Mutex
	retired  queue.Counts // under watching

	receiving sync.Mutex
	ports     []*Port
	flows     []*Flow // in the order of their turns
	deliver   func(*ethernet.Frame)
	locked    *queue.Pair // stays so from frame to frame
	serial    uint64      // of the frame
	key       ether.Key

	loop loop
}

// NewHost makes a host, which opens no socket yet.
func NewHost(config Config) *Host {
	h := &Host{Config: config}
	h.deliver = func(frame *ethernet.Frame) { h.sort(frame, nil) }
	return h
}

// NewPort makes the link of a raw packet QP. Its pair must be set before it is used.
func (h *Host) NewPort() (*Port, error) {
	h.receiving.Lock()
	defer h.receiving.Unlock()
	if h.socket == nil {
		socket, err := h.Network.Open(h.Wake)
		if err != nil {
			return nil, err
		}
		h.use(socket)
	}
	p := &Port{host: h, socket: h.socket}
	h.ports = append(h.ports, p)
	h.steerLoop()
	return p, nil
}

// use replaces the socket, or its absence.
func (h *Host) use(socket ethernet.Socket) {
	h.sending.Lock()
	defer h.sending.Unlock()
	h.watching.Lock()
	defer h.watching.Unlock()
	if h.socket != nil {
		h.retired = h.counts()
		h.socket.Close()
	}
	h.socket = socket
	h.open.Store(socket != nil)
	h.watched.Store(socket != nil)
	h.stalled.Store(false)
}

func (h *Host) remove(p *Port) {
	h.receiving.Lock()
	defer h.receiving.Unlock()
	h.dropFlows(func(f *Flow) bool { return f.port == p })
	if h.ports = slices.DeleteFunc(h.ports, func(q *Port) bool { return q == p }); len(h.ports) == 0 {
		h.use(nil)
	}
}

// Active reports whether Poll has anything to look at.
func (h *Host) Active() bool { return h.open.Load() }

// Poll takes frames for a program that polls, and reports whether there were any.
func (h *Host) Poll() bool { return h.open.Load() && h.receiving.TryLock() && h.serveAndUnlock() }

// Serve is Poll for the device's goroutine, and waits its turn.
func (h *Host) Serve() bool {
	if !h.open.Load() {
		return false
	}
	h.receiving.Lock()
	return h.serveAndUnlock()
}

func (h *Host) serveAndUnlock() bool {
	looped := h.sortLoop()
	worked := h.socket != nil && h.socket.Receive(h.deliver)
	h.lock(nil)
	if h.stalled.Load() && h.stalled.Swap(false) {
		for _, p := range h.ports {
			if pair := p.pair.Load(); pair != nil {
				h.lock(pair)
				p.Transmit()
			}
		}
		h.lock(nil)
	}
	h.receiving.Unlock()
	return worked || looped
}

// lock makes a pair, or with nil none, the one that is locked.
func (h *Host) lock(pair *queue.Pair) {
	if h.locked == pair {
		return
	}
	if h.locked != nil {
		h.locked.Unlock()
	}
	if h.locked = pair; pair != nil {
		pair.Lock()
	}
}

// Sleep returns when Serve is due without a frame, if it is.
func (h *Host) Sleep() (time.Duration, bool) {
	if h.asleep.Store(true); !h.stalled.Load() {
		return 0, false
	}
	h.asleep.Store(false)
	return h.Now() + retryTime, true
}

func (h *Host) stall() {
	if h.stalled.Store(true); h.asleep.Swap(false) {
		h.Wake()
	}
}

// Watch says whether frames should wake the goroutine.
func (h *Host) Watch(on bool) {
	if !h.open.Load() {
		return
	}
	h.watching.Lock()
	defer h.watching.Unlock()
	if h.socket != nil {
		h.watched.Store(on)
		h.socket.Watch(on)
		h.announceLoop()
	}
}

// Watched reports whether they do.
func (h *Host) Watched() bool { return h.watched.Load() }

// Counts returns what the host has counted for no QP.
func (h *Host) Counts() queue.Counts {
	h.watching.Lock()
	defer h.watching.Unlock()
	counts := h.counts()
	counts[queue.DropOverflow] += h.loop.overflow.Load()
	return counts
}

func (h *Host) counts() queue.Counts {
	counts := h.retired
	if h.socket != nil {
		s := h.socket.Stats()
		counts.Add(&queue.Counts{queue.DropOverflow: s.Overflow, queue.CountFaults: s.Faults, queue.DropSendFailed: s.Unsent, queue.DropMalformed: s.Malformed})
	}
	return counts
}
