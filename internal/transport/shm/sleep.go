package shm

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// A node's bell says who looks for work. While nobody does, a peer wakes the thread that sleeps on the
// bell's futex, or failing that the goroutine.

const (
	polled  = 0 // The program polls, or did so a moment ago.
	running = 2 // The device's goroutine polls, or a thread in its place.

	// In any other state the node is asleep, and the upper bits differ from sleep to sleep.
	asleep    = 1
	briefly   = 2 // A thread is likely to poll again within briefTime.
	sleepStep = 4
)

// briefTime is less than a wake-up costs the waker.
const briefTime = 2 * time.Microsecond

// Sleep asks peers to wake the node for each piece of work. The caller must Poll
// once more before it parks.
func (n *Node) Sleep(brief bool) {
	if !n.enterBell() {
		return
	}
	state := n.sleeps.Add(sleepStep) | asleep
	if brief {
		state |= briefly
	}
	n.bell.state.Store(state)
	n.ringing.RUnlock()
}

// Polled undoes Sleep, for a program that polls. Only the poller's goroutine calls it.
func (n *Node) Polled() { n.bell.state.Store(polled) }

// Running undoes Sleep, for a caller that polls until it calls Sleep again.
func (n *Node) Running() {
	if n.enterBell() {
		n.bell.state.Store(running)
		n.ringing.RUnlock()
	}
}

// Futex returns a word that peers clear and wake, if it is 1, in place of the goroutine. The thread
// that they wake must then Poll and Sleep.
func (n *Node) Futex() *atomic.Uint32 { return &n.bell.futex }

// SetFutex writes that word.
func (n *Node) SetFutex(value uint32) {
	if n.enterBell() {
		n.bell.futex.Store(value)
		n.ringing.RUnlock()
	}
}

// rouse wakes the poller, if it sleeps, for work that was left undone.
func (n *Node) rouse() {
	if state := n.bell.state.Load(); state&asleep != 0 {
		n.Poller.Wake()
		n.bell.state.CompareAndSwap(state, polled)
	}
}

// wake wakes a peer that was found asleep in a state.
func (c *conn) wake(b *bell, state uint32) {
	for start := time.Now(); state&briefly != 0 && time.Since(start) < briefTime; shared.Pause() {
		state = b.state.Load()
		if state&asleep == 0 {
			return
		}
	}
	// The state changes last, so that a process stopped here leaves the peer asleep, for others to wake.
	if woken := b.futex.Swap(0) == 1 && sys.WakeFutex(&b.futex); !woken {
		c.kick()
	}
	b.state.CompareAndSwap(state, polled)
}

// kick wakes the peer's goroutine. If the socket is full, earlier kicks will.
func (c *conn) kick() { c.socket.Send([]byte{0}) }
