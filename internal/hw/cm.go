package hw

import (
	"sync"
	"syscall"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// cmState is a device's connection manager, which starts with its first ID.
type cmState struct {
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
func (d *device) NewCMID(space provider.PortSpace, handler provider.CMHandler) (provider.CMID, error) {
	switch {
	case space != provider.PortSpaceTCP && space != provider.PortSpaceUDP:
		return nil, provider.Unsupportedf("port space %#x is neither TCP nor UDP", uint16(space))
	case space == provider.PortSpaceUDP && d.iwarp:
		return nil, provider.Unsupportedf("%s is an iWARP device, and has no datagrams: choose another", d.name)
	}
	d.cm.mu.Lock()
	defer d.cm.mu.Unlock()
	if d.cm.err != nil {
		return nil, d.cm.err
	}
	if d.cm.channel == 0 {
		if err := d.startCM(); err != nil {
			return nil, err
		}
	}
	return d.newID(space, handler), nil
}

func (d *device) startCM() (err error) {
	m := &d.cm
	if err := ibv.LoadCM(); err != nil {
		return err
	}
	var errno syscall.Errno
	if m.channel, errno = ibv.CreateEventChannel.New(); errno == syscall.ENODEV || errno == syscall.ENOENT {
		return &callError{"rdma_create_event_channel", errno, provider.ErrNoDevice, "/dev/infiniband/rdma_cm is missing: load the module rdma_ucm, and give a container the node"}
	} else if errno != 0 {
		return failed("rdma_create_event_channel", errno)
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

func (m *cmState) channelFD() sys.FD { return sys.FD(ibv.At[ibv.EventChannel](m.channel).FD) }

func (d *device) stopCM() {
	m := &d.cm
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

// failCM gives every ID its last event.
func (d *device) failCM(cause error) {
	m := &d.cm
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		m.err = cause
	}
	for id := range m.ids {
		id.fail(cause)
	}
}

// closeCM ends every connection. The kernel tells their peers.
func (d *device) closeCM() {
	m := &d.cm
	d.failCM(provider.ErrClosed)
	m.running.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = provider.ErrClosed
	for id := range m.ids {
		id.release()
	}
	if m.channel != 0 && d.gone.Load() {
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
func (m *cmState) notify(to *cmID, event provider.CMEvent) {
	m.notices = append(m.notices, notice{to, event})
	if !m.dispatching {
		m.dispatching = true
		m.running.Go(m.dispatch)
	}
}

func (m *cmState) dispatch() {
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
