package shm

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

const hotLanes = 32

// hotSet holds the lanes that pollers look at directly. The others need the
// doorbell, which costs more cache lines. A lane enters while there is room, and
// leaves after a tick without traffic.
type hotSet[L any] struct {
	used  atomic.Uint32
	lanes [hotLanes]atomic.Pointer[L]
	peeks [hotLanes]peek
	mu    sync.Mutex
}

// enter adds a lane if there is room, and tells its peer through flag.
func (h *hotSet[L]) enter(l *L, base *lane, flag *atomic.Bool) {
	if h.used.Load() == 1<<hotLanes-1 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := bits.TrailingZeros32(^h.used.Load()); i < hotLanes {
		h.lanes[i].Store(l)
		h.peeks[i].show(unsafe.Pointer(l), base)
		h.used.Or(1 << i)
		base.hot = i + 1
		flag.Store(true)
	}
}

// leave reports whether the lane was in the set. If so, something may have come
// without the doorbell, and the caller must look once more.
func (h *hotSet[L]) leave(base *lane, flag *atomic.Bool) bool {
	if base.hot == 0 {
		return false
	}
	flag.Store(false)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.used.And(^(1 << (base.hot - 1)))
	h.lanes[base.hot-1].Store(nil)
	h.peeks[base.hot-1].hide()
	base.hot = 0
	return true
}

// Poll serves the lanes that have work, and reports whether there were any.
func (n *Node) Poll() (worked bool) {
	for i := range setBits(uint64(n.hotOut.used.Load())) {
		if l := n.hotOut.lanes[i].Load(); l != nil && l.ready() {
			l.poll()
			worked = true
		}
	}
	for i := range setBits(uint64(n.hotIn.used.Load())) {
		if l := n.hotIn.lanes[i].Load(); l != nil && l.ready() {
			l.poll()
			worked = true
		}
	}
	if n.bell.summary.Load() != 0 {
		n.answerBell()
		worked = true
	}
	return worked
}

// PollFor is Poll for a poller of cq, and leaves the hot lanes of other CQs to the
// threads that poll those. It may stop at a responder whose completions
// can bypass the CQ, which it returns with its pair still locked.
func (n *Node) PollFor(cq *queue.CQ, most int) *queue.Responder {
	if n.bell.summary.Load() != 0 {
		n.answerBell()
	}
	for set := n.hotOut.used.Load(); set != 0; set &= set - 1 {
		if l := n.hotOut.lanes[bits.TrailingZeros32(set)%hotLanes].Load(); l != nil && l.qp.pair.Feeds(cq) && l.ready() {
			l.poll()
		}
	}
	for set := n.hotIn.used.Load(); set != 0; set &= set - 1 {
		l := n.hotIn.lanes[bits.TrailingZeros32(set)%hotLanes].Load()
		last := set&(set-1) == 0
		switch {
		case l == nil || !l.qp.pair.Feeds(cq):
		case l.slipDue.Load() != 0:
			l.slip()
		case !l.ready() && !(last && l.readySoon()):
			l.rest()
		case !last: // Only the last may end the poll, or it would starve the others.
			l.pollShort(cq, 0)
		case l.pollShort(cq, most):
			return l.qp.responder
		}
	}
	return nil
}

func (n *Node) answerBell() {
	if !n.enterBell() {
		return
	}
	set := n.bell.summary.Swap(0)
	n.ringing.RUnlock()
	for i := range setBits(set) {
		if group := n.groups[i].Load(); group != nil {
			for _, c := range *group {
				c.answerBell()
			}
		}
	}
}

// enterBell reports whether the bell is still the node's. If so the caller may
// write it, until it releases n.ringing.
func (n *Node) enterBell() bool {
	n.ringing.RLock()
	if n.retired {
		n.ringing.RUnlock()
		return false
	}
	return true
}

// How many sweeps an awaited request lies before its peer is woken: a few
// microseconds' worth if it is small and one-sided, and otherwise a few hundred.
const (
	shortNudge = 8
	longNudge  = 1024
)

// Nudge wakes the peers that leave a request lying. Such a peer polled a moment
// ago, so it is not marked asleep, but it may now compute, or spin on memory for
// that very request. Pollers call it with the number of their sweeps since they last did.
func (n *Node) Nudge(sweeps uint32) {
	for i := range setBits(uint64(n.hotOut.used.Load())) {
		l := n.hotOut.lanes[i].Load()
		if l == nil || l.watching.Load() == 0 {
			continue
		}
		left := l.nudge.Load()
		if left > sweeps {
			shared.StorePlain(&l.nudge, left-sweeps)
			continue
		}
		if left == 0 {
			continue
		}
		shared.StorePlain(&l.nudge, 0)
		l.qp.pair.Lock()
		if p := l.conn.peer.Load(); !l.gone && p != nil && p.bell.state.Load() != running {
			l.pulse.polling = false
			l.conn.kick()
		}
		l.qp.pair.Unlock()
	}
}
