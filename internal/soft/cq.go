package soft

import (
	"context"
	"time"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

type cq struct {
	*queue.CQ
	object
	poller progress.Poller
	notify func()
}

// CreateCQ implements provider.Device.
func (d *device) CreateCQ(size int, timestamps bool) (provider.CQ, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isClosed() {
		return nil, provider.ErrClosed
	}
	if err := new(d.addresses.Info()).CheckCQ(size); err != nil {
		return nil, err
	}
	if err := provider.CheckRoom("CQs", len(d.cqs), limits.MaxCQs); err != nil {
		return nil, err
	}
	var clock func() time.Duration
	if timestamps {
		clock = d.Clock
	}
	c := &cq{object: object{dev: d}}
	c.CQ = queue.NewCQ(size, clock, func() { d.Raise(provider.Event{Type: provider.EventCQError, CQ: c}) })
	c.poller.CQ = c.CQ
	d.cqs[c] = struct{}{}
	return c, nil
}

// BeginPoll implements provider.CQ.
func (c *cq) BeginPoll(most int) (provider.Slots[provider.WC], provider.Loan, error) {
	if c.Pending() < max(most, 1) {
		if responder := c.dev.driver.Poll(&c.poller, most); responder != nil {
			return responder.Bypass(), responder, nil
		}
		if c.Pending() == 0 {
			return provider.Slots[provider.WC]{}, nil, nil
		}
	}
	c.poller.Found()
	lent, err := c.Begin(most)
	return lent, c.CQ, err
}

// Wait implements provider.CQ.
func (c *cq) Wait(ctx context.Context, solicited bool) error {
	waiters, ready := &c.Any, func() bool { return c.Pending() > 0 }
	if solicited {
		before := c.UrgentCount()
		if c.Locked(ready) {
			return nil // It has come since the caller's poll, and may be urgent.
		}
		waiters, ready = &c.Urgent, func() bool { return c.UrgentCount() != before }
	}
	return progress.Await(ctx, c.dev.driver, &c.poller, waiters, ready, func() bool { return c.Locked(ready) })
}

// OnEvent implements provider.CQ.
func (c *cq) OnEvent(event func()) {
	c.notify = func() {
		c.dev.driver.Waiting().Add(-1)
		event()
	}
}

// Arm implements provider.CQ. An armed CQ counts as a parked goroutine.
func (c *cq) Arm(solicited bool) error {
	c.dev.driver.Waiting().Add(1)
	fresh, err := c.CQ.Arm(solicited, c.notify)
	if !fresh {
		c.dev.driver.Waiting().Add(-1)
	}
	if err == nil {
		c.dev.driver.HandOver()
	}
	return err
}

// Resize implements provider.CQ.
func (c *cq) Resize(size int) error {
	if err := new(c.dev.addresses.Info()).CheckCQ(size); err != nil {
		return err
	}
	return c.CQ.Resize(size)
}

// Close implements provider.CQ.
func (c *cq) Close() error {
	c.dev.mu.Lock()
	defer c.dev.mu.Unlock()
	err := c.close("QPs")
	if err == nil {
		c.release()
	}
	return err
}

// release runs under the device's lock.
func (c *cq) release() {
	wasArmed := c.CQ.Close()
	if wasArmed {
		c.dev.driver.Waiting().Add(-1)
	}
	c.dev.Discard(provider.Event{CQ: c})
	delete(c.dev.cqs, c)
}
