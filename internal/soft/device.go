package soft

import (
	"errors"
	"sync"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

type device struct {
	progress
	*queue.Events
	regions   *mem.Table
	addresses addresses
	netlink   sys.FD
	options   provider.Options
	pcap      *link.Pcap
	cm        cmState
	streams   *streamManager // of an iWARP device, in place of cm
	done      chan struct{}  // closed by Close

	// mu guards the making and closing of objects. It comes before their own locks.
	mu       sync.Mutex
	qps      map[provider.QPN]*qp
	cqs      map[*cq]struct{}
	srqs     map[*srq]struct{}
	pds, ahs int
	members  map[provider.GID]int // how many QPs each group has
	lastPD   mem.PD
	lastQPN  provider.QPN // of a simulated device
	stats    *stats
	retired  queue.Counts // of the QPs that are closed
}

func (d *device) isClosed() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

// Info implements provider.Device.
func (d *device) Info() (provider.DeviceInfo, error) {
	if d.isClosed() {
		return provider.DeviceInfo{}, provider.ErrClosed
	}
	return d.addresses.current(), nil
}

// Counters implements provider.Device.
func (d *device) Counters() provider.Counters {
	d.mu.Lock()
	defer d.mu.Unlock()
	return new(d.counts()).Named()
}

func (d *device) counts() queue.Counts {
	total := d.wire.Counts()
	if d.wire.frames != nil {
		total.Add(new(d.wire.frames.Counts()))
	}
	if d.node != nil {
		total.Add(new(d.node.Counts()))
	}
	total[queue.DropEvent] = d.Dropped()
	total[queue.DropManagement] += d.cm.dropped.Load()
	total.Add(&d.retired)
	for _, q := range d.qps {
		total.Add(new(q.counts()))
	}
	return total
}

// Close implements provider.Device.
func (d *device) Close() error {
	d.closeCM()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isClosed() {
		return provider.ErrClosed
	}
	close(d.done)
	// No peer is waited for: the regions close too, so a late write hits dead space.
	for _, q := range d.qps {
		q.release()
	}
	for c := range d.cqs {
		c.release()
	}
	for s := range d.srqs {
		s.SRQ.Close()
	}
	d.stop()
	return errors.Join(d.release(), d.stats.close(d))
}

// object is the life cycle of something made from a device. Its fields are under
// the device's lock.
type object struct {
	dev    *device
	closed bool
	users  int
}

func (o *object) isOpen() bool { return !o.closed && !o.dev.isClosed() }

// close marks the object closed, unless something uses it.
func (o *object) close(users string) error {
	switch {
	case !o.isOpen():
		return provider.ErrClosed
	case o.users > 0:
		return provider.Busy(users)
	}
	o.closed = true
	return nil
}
