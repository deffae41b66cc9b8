package soft

import (
	"github.com/weft/weft/internal/provider"
)

// Lease implements provider.QP.
func (q *qp) Lease() provider.Lease {
	if q.shm == nil {
		return nil
	}
	q.Lock()
	defer q.Unlock()
	q.shm.Lease()
	return provider.Lease(q.shm)
}

// Lease implements provider.CQ.
func (c *cq) Lease() provider.Lease {
	if c.dev.options.NoShortcuts || c.Stamps() {
		return nil
	}
	return c.dev.driver.Lease(&c.poller)
}

// Serve implements provider.Device.
func (d *device) Serve(ready func() bool) provider.Sleeper { return d.driver.Serve(ready) }

// Attend implements provider.CQ.
func (c *cq) Attend(number provider.QPN) {
	c.WakeLockers()
	c.dev.node.Attend(number)
}
