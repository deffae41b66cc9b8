package hw

import (
	"context"
	"time"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// spinTime is how long a waiter polls before it asks for an interrupt.
const spinTime = 50 * time.Microsecond

// waiting is the part of a cq that knows who is parked. While anybody is, the device's CQ
// is armed, and the device's goroutine fetches for them.
type waiting struct {
	waiters queue.Waiters // These wake at every fetch that finds something.
	urgent  queue.Waiters // These wake at a failure, and at an event of the channel.
	parked  int
	choosy  int // So many of parked are in urgent.
}

// Wait implements provider.CQ.
func (c *cq) Wait(ctx context.Context, solicited bool) error {
	ready := func() bool { return c.held() > 0 }
	if err := ctx.Err(); err != nil {
		return err
	}
	var err error
	if solicited {
		err = c.park(ctx, nil, true, ready)
	} else {
		err = c.await(ctx, nil, ready)
	}
	if err != ctx.Err() {
		return nil // The CQ is broken: BeginPoll gives what it still holds, and then says why.
	}
	return err
}

// await waits until ready, which it asks under the lock, or until the CQ is broken. A
// call, if there is one, gives the wake-up.
func (c *cq) await(ctx context.Context, call *provider.Call, ready func() bool) error {
	var start time.Time
	for i := 1; ; i++ {
		c.lock.Lock()
		if !ready() {
			c.fetchAll()
		}
		done, err := ready(), c.err
		c.lock.Unlock()
		switch {
		case done:
			return nil
		case err != nil:
			return err
		case i%8 != 0:
		case start.IsZero():
			start = time.Now()
		case time.Since(start) > spinTime:
			if err := c.park(ctx, call, false, ready); err != nil {
				return err
			}
			i = -1 // Take one more look, and then park again.
		}
	}
}

func (c *cq) park(ctx context.Context, call *provider.Call, choosy bool, ready func() bool) (err error) {
	waiters, weight := &c.waiters, 0
	if choosy {
		waiters, weight = &c.urgent, 1
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	c.parked, c.choosy = c.parked+1, c.choosy+weight
	defer func() { c.parked, c.choosy = c.parked-1, c.choosy-weight }()
	c.arm()
	if ready() || c.err != nil {
		return nil
	}
	var wake chan struct{}
	if call != nil {
		wake = call.Wake
		call.Parked.Store(true)
		defer call.Parked.Store(false)
	} else {
		wake = waiters.Join()
		defer waiters.Leave(wake)
	}
	c.lock.Unlock()
	select {
	case <-wake:
	case <-c.broken:
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.lock.Lock()
	return err
}

// arm asks for an event, and then fetches what came too early to cause one.
func (c *cq) arm() {
	if c.err != nil {
		return
	}
	var solicitedOnly uintptr
	if c.choosy == c.parked && !c.dev.quirks.ignoresSolicited {
		solicitedOnly = 1
	}
	if errno := ibv.Errno(c.dev.ops.ReqNotifyCQ.Fast(c.ptr, solicitedOnly, 0)); errno != 0 {
		c.fail(ibv.Failed("ibv_req_notify_cq", errno))
	}
	c.fetchAll()
}

// notified answers an event of the channel. A completion does not say whether it was
// solicited, so any event wakes those who wait for one.
func (c *cq) notified() {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.parked == 0 {
		return
	}
	c.arm()
	if c.held() > 0 {
		c.urgent.Wake()
	}
}

func (c *cq) wakeUrgent() {
	c.waiters.Wake()
	c.urgent.Wake()
}
