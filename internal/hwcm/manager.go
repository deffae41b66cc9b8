// Package hwcm is the connection manager of a kernel device, over librdmacm.
package hwcm

import (
	"sync"
	"syscall"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// Device is what a Manager needs of its device. It may be called under the manager's lock.
type Device interface {
	// Description returns the latest one, which never changes. Refresh reads a new one.
	Description() *provider.DeviceInfo
	Refresh()
	// Route translates a route that the kernel has chosen.
	Route(*ibv.AHAttr) provider.Route
	// Connected tells an iWARP QP that the kernel is moving it to RTS.
	Connected(qp provider.QPN, readsOut, readsIn uint8)
	// SetGroupLID records the LID that attaching a QP to a group needs. Zero forgets it.
	SetGroupLID(provider.GID, provider.LID)
	// Vanish says that the device is being removed. The lock is not held.
	Vanish()
}

// New returns the manager of a device, whose goroutine waits on poller.
func New(device Device, poller *sys.Poller) *Manager {
	info := device.Description()
	return &Manager{device: device, poller: poller, name: info.Name, iwarp: info.Transport == provider.TransportIWARP}
}

// Manager is a device's connection manager, which starts with its first ID.
type Manager struct {
	device Device
	poller *sys.Poller
	name   string
	iwarp  bool

	// mu is held from the reading of an event to its acknowledgement, so rdma_destroy_id,
	// where it runs under it too, never waits for one. It comes before the device's lock.
	mu      sync.Mutex
	channel ibv.Ptr
	netlink sys.FD // tells of addresses, which off RoCE are not GIDs
	ids     map[*cmID]struct{}
	owners  map[ibv.Ptr]*cmID    // of librdmacm's IDs
	members map[provider.GID]int // how many IDs have joined each of the device's groups
	err     error                // why it has ended

	notices     []notice
	dispatching bool
	running     sync.WaitGroup // the dispatcher, and the calls that run without the lock
}

// notice is an event on its way to an ID's handler.
type notice struct {
	to    *cmID
	event provider.CMEvent
}

// NewCMID implements provider.Device.
func (d *Manager) NewCMID(space provider.PortSpace, handler provider.CMHandler) (provider.CMID, error) {
	switch {
	case space != provider.PortSpaceTCP && space != provider.PortSpaceUDP:
		return nil, provider.Unsupportedf("port space %#x is neither TCP nor UDP", uint16(space))
	case space == provider.PortSpaceUDP && d.iwarp:
		return nil, provider.Unsupportedf("%s is an iWARP device, and has no datagrams: choose another", d.name)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return nil, d.err
	}
	if d.channel == 0 {
		if err := d.startCM(); err != nil {
			return nil, err
		}
	}
	return d.newID(space, handler), nil
}

func (d *Manager) startCM() (err error) {
	m := d
	if err := ibv.LoadCM(); err != nil {
		return err
	}
	var errno syscall.Errno
	if m.channel, errno = ibv.CreateEventChannel.New(); errno == syscall.ENODEV || errno == syscall.ENOENT {
		return &ibv.CallError{Call: "rdma_create_event_channel", Errno: errno, Class: provider.ErrNoDevice, Advice: "/dev/infiniband/rdma_cm is missing: load the module rdma_ucm, and give a container the node"}
	} else if errno != 0 {
		return ibv.Failed("rdma_create_event_channel", errno)
	}
	m.ids, m.owners, m.members = map[*cmID]struct{}{}, map[ibv.Ptr]*cmID{}, map[provider.GID]int{}
	m.channelFD().SetNonblock()
	if m.netlink, err = sys.WatchInterfaces(); err == nil {
		err = d.poller.Add(m.netlink, d.readNetlink)
	}
	if err == nil {
		err = d.poller.Add(m.channelFD(), d.readCM)
	}
	if err != nil {
		d.stopCM()
	}
	return err
}

func (m *Manager) channelFD() sys.FD { return sys.FD(ibv.At[ibv.EventChannel](m.channel).FD) }

func (d *Manager) stopCM() {
	m := d
	if m.channel == 0 {
		return
	}
	if m.netlink != sys.NoFD {
		d.poller.Remove(m.netlink)
		m.netlink.Close()
	}
	d.poller.Remove(m.channelFD())
	ibv.DestroyEventChannel.Call(m.channel)
	m.channel = 0
}

// Fail gives every ID its last event.
func (d *Manager) Fail(cause error) {
	m := d
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		m.err = cause
	}
	for id := range m.ids {
		id.fail(cause)
	}
}

// Close ends every connection. The kernel tells their peers.
func (d *Manager) Close(gone bool) {
	m := d
	d.Fail(provider.ErrClosed)
	m.running.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = provider.ErrClosed
	for id := range m.ids {
		id.release()
	}
	if m.channel != 0 && gone {
		forgetRemovedDevices()
	}
	d.stopCM()
}

// forgetRemovedDevices makes librdmacm close its own context of a device that has gone,
// which it does only when it lists them. The removal of some drivers waits for that.
func forgetRemovedDevices() {
	if list, errno := ibv.GetCMDevices.New(0); errno == 0 {
		ibv.FreeCMDevices.Call(list)
	}
}

// notify queues an event. Handlers run without the lock, since they call IDs.
func (m *Manager) notify(to *cmID, event provider.CMEvent) {
	m.notices = append(m.notices, notice{to, event})
	if !m.dispatching {
		m.dispatching = true
		m.running.Go(m.dispatch)
	}
}

func (m *Manager) dispatch() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.notices) > 0 {
		n := m.notices[0]
		m.notices = m.notices[1:]
		handler := n.to.handler
		m.mu.Unlock()
		handler(n.event)
		m.mu.Lock()
	}
	m.notices, m.dispatching = nil, false
}
