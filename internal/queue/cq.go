package queue

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

// CQ is a completion queue. Its methods are safe for concurrent use.
type CQ struct {
	// Any wakes at every completion, and Urgent at a solicited or failed one. Both
	// wake when the CQ overruns or closes.
	Any, Urgent Waiters

	clock   func() time.Duration // This is nil without timestamps.
	overrun func()

	lock shared.Lock
	ring ring[provider.WC]
	err  error // This says why the CQ is unusable.
	// These change under the lock, and are read without it.
	pending atomic.Uint32 // This counts the completions, and one more for err.
	size    atomic.Uint32
	urgent  atomic.Uint32 // This counts the reasons to wake Urgent.
	armed   atomic.Bool

	notify     func()
	onlyUrgent bool
}

// NewCQ makes a CQ that calls overrun, under its lock, if it ever overruns.
func NewCQ(size int, clock func() time.Duration, overrun func()) *CQ {
	c := &CQ{clock: clock, overrun: overrun, ring: newRing[provider.WC](size)}
	c.size.Store(uint32(size))
	return c
}

// Pending returns a recent count of what Begin has to give.
func (c *CQ) Pending() int { return int(c.pending.Load()) }

// Stamps reports whether completions get the time.
func (c *CQ) Stamps() bool { return c.clock != nil }

// UrgentCount changes whenever Urgent is woken.
func (c *CQ) UrgentCount() uint32 { return c.urgent.Load() }

// Locked evaluates a condition on Pending or UrgentCount under the lock, where it
// sees every completion that came too early to wake the caller.
func (c *CQ) Locked(condition func() bool) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	return condition()
}

// Begin lends up to most completions. Unless it lends none, it keeps the lock until EndPoll.
func (c *CQ) Begin(most int) (provider.Slots[provider.WC], error) {
	c.lock.Lock()
	r := &c.ring
	if n := min(most, int(r.tail-r.head)); n > 0 {
		return provider.Slots[provider.WC]{Ring: r.slots, First: uint32(r.head), Len: uint32(n)}, nil
	}
	err := c.err
	c.lock.Unlock()
	return provider.Slots[provider.WC]{}, err
}

// EndPoll removes the n oldest completions.
func (c *CQ) EndPoll(n int) {
	c.ring.head += Seq(n)
	shared.StorePlain(&c.pending, c.pending.Load()-uint32(n))
	c.lock.Unlock()
}

// push adds completions, and reports whether all of them fitted.
func (c *CQ) push(wcs []provider.WC) bool {
	if c.clock != nil {
		c.stamp(wcs)
	}
	c.lock.Lock()
	r := &c.ring
	fits := len(wcs) <= r.room() && c.err == nil
	if !fits {
		wcs = c.overflow(wcs)
	}
	var urgent uint8
	free := r.free()
	for i := range wcs {
		wc := &wcs[i]
		*free.At(i) = *wc
		urgent |= uint8(wc.Flags&provider.WCSolicited) | uint8(wc.Status)
	}
	r.tail += Seq(len(wcs))
	shared.StorePlain(&c.pending, c.pending.Load()+uint32(len(wcs)))
	if urgent != 0 || c.Any.any.Load() || c.armed.Load() {
		c.wake(urgent != 0)
	}
	c.lock.Unlock()
	return fits
}

func (c *CQ) stamp(wcs []provider.WC) {
	now := c.clock()
	for i := range wcs {
		if wcs[i].Timestamp == 0 { // A frame may have the time of its arrival.
			wcs[i].Timestamp = now
		}
	}
}

// overflow overruns the CQ, and returns the completions that it still takes.
func (c *CQ) overflow(wcs []provider.WC) []provider.WC {
	if c.err != nil {
		return nil
	}
	c.overrun()
	c.fail(provider.ErrOverrun)
	return wcs[:c.ring.room()]
}

func (c *CQ) wake(urgent bool) {
	c.Any.Wake()
	if c.armed.Load() && (urgent || !c.onlyUrgent) {
		c.armed.Store(false)
		c.notify()
	}
	if urgent {
		shared.StoreRelease(&c.urgent, c.urgent.Load()+1)
		c.Urgent.Wake()
	}
}

func (c *CQ) fail(err error) {
	c.err = err
	c.pending.Store(uint32(c.ring.tail-c.ring.head) + 1)
	c.wake(true)
}

// Arm has notify called, under the lock, at the next completion, or with solicited set at
// the next urgent one. It reports whether the CQ was unarmed.
func (c *CQ) Arm(solicited bool, notify func()) (bool, error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.err != nil {
		return false, c.err
	}
	was := c.armed.Swap(true)
	c.notify, c.onlyUrgent = notify, solicited && (!was || c.onlyUrgent)
	return !was, nil
}

// Size returns how many completions the CQ holds.
func (c *CQ) Size() int { return int(c.size.Load()) }

// Resize changes the size, and keeps the completions.
func (c *CQ) Resize(size int) error {
	resized := newRing[provider.WC](size)
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.err != nil {
		return c.err
	}
	if held := int(c.ring.tail - c.ring.head); held > size {
		return provider.CQTooSmall(size, held)
	}
	for s := c.ring.head; s != c.ring.tail; s++ {
		*resized.at(resized.tail) = *c.ring.at(s)
		resized.tail++
	}
	c.ring = resized
	c.size.Store(uint32(size))
	return nil
}

// Discard removes the completions of a QP.
func (c *CQ) Discard(number provider.QPN) {
	c.lock.Lock()
	defer c.lock.Unlock()
	r := &c.ring
	kept := r.head
	for s := r.head; s != r.tail; s++ {
		if r.at(s).QPN != number {
			*r.at(kept) = *r.at(s)
			kept++
		}
	}
	c.pending.Store(c.pending.Load() - uint32(r.tail-kept))
	r.tail = kept
}

// Close discards the completions, and wakes all who wait. An armed CQ gives no event:
// Close reports whether it was one.
func (c *CQ) Close() (wasArmed bool) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.ring.head = c.ring.tail
	wasArmed = c.armed.Swap(false)
	c.fail(provider.ErrClosed)
	return wasArmed
}
