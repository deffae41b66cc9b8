package hw

import (
	"math/bits"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

const (
	// maxHidden is the room in the device's CQ for completions that the program has not
	// counted on: those of QP.Do, and those that free the slots of unsignalled requests.
	maxHidden = 256
	// batch is the most completions that one crossing fetches.
	batch = 128
)

// cq has a ring of its own behind the device's, where completions lie that somebody
// fetched on the way to another.
type cq struct {
	object
	hidden atomic.Int32  // It counts the hidden completions in flight.
	broken chan struct{} // It is closed when err is set.

	lock         shared.Lock
	ring         []provider.WC
	head, tail   uint32
	size         int
	spill        provider.WC // It takes what does not fit.
	err          error       // It says why the CQ is unusable.
	qps          map[provider.QPN]*qp
	last         *qp // It is the QP that was last found in qps.
	lastReceiver *qp // It is the same, for receives that succeed.
	waiting

	shortcuts    bool   // A CQ with timestamps has none.
	invalidation uint32 // These flags of a receive say that it has invalidated a key.
	poll         ibv.Func
	raw          *[batch]ibv.WC // It is pinned.
	stamps       *[batch]uint64 // It is pinned, or nil.
}

func newRing(size int) []provider.WC { return make([]provider.WC, 1<<bits.Len(uint(size-1))) }

// CreateCQ implements provider.Device.
func (d *device) CreateCQ(size int, timestamps bool) (provider.CQ, error) {
	c := &cq{broken: make(chan struct{}), size: size, qps: map[provider.QPN]*qp{}, poll: d.ops.PollCQ, raw: new([batch]ibv.WC)}
	c.shortcuts = d.shortcuts && !timestamps
	c.invalidation = uint32(provider.WCInvalidated)
	if d.quirks.misnamesInvalidation {
		c.invalidation |= ibv.WCChecksumOK
	}
	c.destroy = func() error {
		d.names.forget(c.ptr)
		d.Discard(provider.Event{CQ: c})
		c.abandon(provider.ErrClosed)
		return c.free("ibv_destroy_cq", ibv.DestroyCQ)
	}
	return c, d.add(&c.object, func() error {
		if err := d.now.Load().CheckCQ(size); err != nil {
			return err
		}
		var errno syscall.Errno
		switch {
		case !timestamps:
			c.ptr, errno = ibv.CreateCQ.New(d.ptr, uintptr(size+maxHidden), 0, d.channel, 0)
		case d.abilities.features&provider.FeatureTimestamps == 0:
			return provider.Unsupportedf("%s does not stamp completions: look at its Features first", d.name)
		default:
			attr := ibv.CQInitAttrEx{Size: uint32(size + maxHidden), Channel: d.channel, Fields: ibv.StampedFields}
			c.ptr, errno = d.extension.CreateCQEx.New(d.ptr, uintptr(unsafe.Pointer(&attr)))
			c.stamps = new([batch]uint64)
			c.pinner.Pin(c.stamps)
		}
		if errno != 0 {
			return ibv.Failed("ibv_create_cq", errno)
		}
		c.pinner.Pin(c.raw)
		c.ring = newRing(size)
		d.names.set(c.ptr, named{cq: c})
		return nil
	})
}

func (c *cq) held() int { return int(c.tail - c.head) }

// BeginPoll implements provider.CQ.
func (c *cq) BeginPoll(most int) (provider.Slots[provider.WC], provider.Loan, error) {
	c.lock.Lock()
	want := min(most, c.size)
	if c.held() == 0 && want > 0 && c.mayTakeRun(want) {
		// This shortcut is the first fetch without its call, and takes a lone receive without another.
		asked := min(want, batch)
		n := c.poll.Brief(c.ptr, uintptr(asked), ibv.Of(c.raw))
		loneReceive := n == 1 && c.raw[0].Status == 0 && isReceive(&c.raw[0])
		if loneReceive && c.parked == 0 {
			c.takeReceive(&c.ring[int(c.tail)&(len(c.ring)-1)], &c.raw[0], 0)
			c.tail++
		} else if n != 0 {
			c.takeAll(n)
		}
		if int(n) < asked {
			want = 0
		}
	}
	for c.held() < want && c.fetch(min(want-c.held(), batch)) {
	}
	if n := min(most, c.held()); n > 0 {
		return provider.Slots[provider.WC]{Ring: c.ring, First: c.head, Len: uint32(n)}, c, nil
	}
	err := c.err
	c.lock.Unlock()
	return provider.Slots[provider.WC]{}, nil, err
}

// EndPoll implements provider.Loan.
func (c *cq) EndPoll(n int) {
	c.head += uint32(n)
	c.lock.Unlock()
}

// push returns the place of a new completion.
func (c *cq) push() *provider.WC {
	if c.held() == c.size || c.err != nil {
		c.overrun()
		return &c.spill
	}
	c.tail++
	return &c.ring[int(c.tail-1)&(len(c.ring)-1)]
}

// overrun does what a device does: it raises the event, and fails the QPs.
func (c *cq) overrun() {
	if c.err != nil {
		return
	}
	c.fail(provider.ErrOverrun)
	c.dev.Raise(provider.Event{Type: provider.EventCQError, CQ: c})
	for _, q := range c.qps {
		if !q.failed.Swap(true) {
			q.modify(&ibv.QPAttr{State: int32(provider.StateError)}, provider.AttrState)
			c.dev.Raise(provider.Event{Type: provider.EventQPFatal, QP: q})
		}
	}
}

// overran answers the device's event.
func (c *cq) overran() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.fetchAll()
	c.overrun()
}

func (c *cq) fail(err error) {
	if c.err == nil {
		close(c.broken)
	}
	c.err = err
}

func (c *cq) problem() error {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.err
}

// abandon keeps every caller from the device's CQ.
func (c *cq) abandon(err error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if err == provider.ErrClosed {
		c.head = c.tail
	}
	if c.err != provider.ErrClosed {
		c.fail(err)
	}
}

// admit lets the CQ take a QP's completions.
func (c *cq) admit(q *qp) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.qps[q.number] = q
}

// dismiss takes the completions that a QP has had so far, and no later sends or failures.
func (c *cq) dismiss(q *qp) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.fetchAll()
	delete(c.qps, q.number)
	c.last, c.lastReceiver = nil, nil
}

// Pending implements provider.CQ.
func (c *cq) Pending() int {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.held()
}

// Size implements provider.CQ.
func (c *cq) Size() int {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.size
}

// Resize implements provider.CQ.
func (c *cq) Resize(size int) error {
	info := c.dev.now.Load()
	if err := info.CheckCQ(size); err != nil {
		return err
	}
	if c.dev.quirks.losesCQInResize {
		return provider.Unsupportedf("the driver of %s can corrupt memory when it resizes a CQ: create the CQ as large as it must become", c.dev.name)
	}
	ring := newRing(size)
	c.lock.Lock()
	defer c.lock.Unlock()
	c.fetchAll()
	if c.err != nil {
		return c.err
	}
	if c.held() > size {
		return provider.CQTooSmall(size, c.held())
	}
	if err := ibv.Failed("ibv_resize_cq", ibv.ResizeCQ.Do(c.ptr, uintptr(size+maxHidden))); err != nil {
		return err
	}
	for i := range c.held() {
		ring[i] = c.ring[(int(c.head)+i)&(len(c.ring)-1)]
	}
	c.ring, c.size = ring, size
	c.head, c.tail = 0, uint32(c.held())
	return nil
}

// Close implements provider.CQ.
func (c *cq) Close() error { return c.close("QPs") }
