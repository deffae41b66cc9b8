package hw

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// names finds the objects that events name. A destructor waits until its object's events
// are acknowledged, so between reading one and acknowledging it this is the only lock
// to take.
type names struct {
	sync.Mutex
	objects map[ibv.Ptr]named
}

// named has one of its fields set.
type named struct {
	qp  *qp
	cq  *cq
	srq *srq
}

func (n *names) set(ptr ibv.Ptr, object named) {
	n.Lock()
	defer n.Unlock()
	n.objects[ptr] = object
}

func (n *names) forget(ptr ibv.Ptr) {
	n.Lock()
	defer n.Unlock()
	delete(n.objects, ptr)
}

func (n *names) find(ptr ibv.Ptr) named {
	n.Lock()
	defer n.Unlock()
	return n.objects[ptr]
}

func (n *names) all() []named {
	n.Lock()
	defer n.Unlock()
	return slices.Collect(maps.Values(n.objects))
}

func (d *device) asyncFD() sys.FD   { return sys.FD(d.ops.AsyncFD) }
func (d *device) channelFD() sys.FD { return sys.FD(ibv.At[ibv.CompChannel](d.channel).FD) }

func (d *device) watch() (err error) {
	d.poller, err = sys.NewPoller()
	if err != nil {
		return err
	}
	d.asyncFD().SetNonblock()
	d.channelFD().SetNonblock()
	got := new([2]ibv.Ptr) // It is made once, so that a wake-up does not allocate.
	return errors.Join(d.poller.Add(d.asyncFD(), d.readAsync), d.poller.Add(d.channelFD(), func() { d.readChannel(got) }))
}

// run is the device's goroutine. It parks in the netpoller.
func (d *device) run() {
	defer close(d.stopped)
	for !d.isClosed() {
		d.poller.Wait(time.Time{})
	}
}

// read reports whether the reading of an event gave one. A descriptor that fails would
// stay readable, and means that the device has gone.
func (d *device) read(fd sys.FD, errno syscall.Errno) bool {
	if errno != 0 && errno != syscall.EAGAIN && errno != syscall.EINTR {
		d.poller.Remove(fd)
		d.vanish()
	}
	return errno == 0
}

func (d *device) readChannel(got *[2]ibv.Ptr) {
	// Do allocates, so it serves only to learn why Fast has failed.
	if ibv.GetCQEvent.Fast(d.channel, ibv.Of(&got[0]), ibv.Of(&got[1])) != 0 &&
		!d.read(d.channelFD(), ibv.GetCQEvent.Do(d.channel, uintptr(unsafe.Pointer(&got[0])), uintptr(unsafe.Pointer(&got[1])))) {
		return
	}
	c := d.names.find(got[0]).cq
	ibv.AckCQEvents.Fast(got[0], 1, 0)
	if c != nil {
		c.notified()
	}
}

func (d *device) readAsync() {
	var raw ibv.AsyncEvent
	if !d.read(d.asyncFD(), ibv.GetAsyncEvent.Do(d.ptr, uintptr(unsafe.Pointer(&raw)))) {
		return
	}
	o := d.names.find(raw.Element)
	ibv.AckAsyncEvent.Call(uintptr(unsafe.Pointer(&raw)))
	switch event := (provider.Event{Type: provider.EventType(raw.Type)}); event.Type {
	case provider.EventDeviceFatal:
		d.vanish()
	case provider.EventPortActive, provider.EventPortDown, provider.EventGIDChange, provider.EventLIDChange:
		d.refresh() // If this fails the old description stands, until the next change.
		event.Port = int(int32(raw.Element))
		d.Raise(event)
		d.cm.AddressesChanged()
	case provider.EventCQError:
		if o.cq != nil {
			o.cq.overran()
		}
	case provider.EventSRQLimit, provider.EventSRQError:
		event.SRQ = o.srq
		if o.srq != nil {
			d.Raise(event)
		}
	default:
		event.QP = o.qp
		if o.qp != nil && event.Type.Known() {
			o.qp.note(event.Type)
			d.Raise(event)
		}
	}
}

// vanish ends every wait on a device that has failed or is being removed.
func (d *device) vanish() {
	if d.gone.Swap(true) {
		return
	}
	for _, o := range d.names.all() {
		if o.cq != nil {
			o.cq.abandon(errGone)
		}
	}
	d.Raise(provider.Event{Type: provider.EventDeviceFatal})
	d.cm.Fail(errGone)
}
