// Package hwcm is the connection manager of a kernel device: the back end of package cmid over librdmacm.
//
// # The flow
//
// A call asks the kernel, and most return at once. The device's goroutine reads the kernel's events, moves
// each end through its phases, and raises the program's. Resolve and Join wait for their event, and
// rdma_connect runs on a goroutine of its own.
//
// # The invariants
//
//   - The manager's lock guards every end, and comes before the device's.
//   - It is held from the reading of an event to its acknowledgement, so rdma_destroy_id, where it
//     runs under it too, never waits for one.
//   - Nothing waits for a peer under it, but a closing device.
package hwcm

import (
	"errors"
	"net/netip"
	"sync"
	"syscall"

	"github.com/weft/weft/internal/cmid"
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

// Manager is a device's connection manager, which starts with its first ID.
type Manager struct {
	*cmid.Manager
	device  Device
	poller  *sys.Poller
	name    string
	iwarp   bool
	running sync.WaitGroup // It counts the calls of librdmacm that run without the lock.

	sync.Mutex
	channel ibv.Ptr
	netlink sys.FD               // It tells of addresses, which off RoCE are not GIDs.
	owners  map[ibv.Ptr]*end     // The keys are librdmacm's IDs.
	members map[provider.GID]int // So many IDs have joined each group.
}

// New returns the manager of a device, whose goroutine waits on poller.
func New(device Device, poller *sys.Poller) *Manager {
	info := device.Description()
	m := &Manager{
		device: device, poller: poller, name: info.Name, iwarp: info.Transport == provider.TransportIWARP,
		owners: map[ibv.Ptr]*end{}, members: map[provider.GID]int{},
	}
	m.Manager = cmid.NewManager(m, cmid.Config{Name: m.name, IWARP: m.iwarp, Random: sys.Random32, PartialWildcards: true})
	return m
}

// NewEnd implements cmid.Backend.
func (m *Manager) NewEnd(id *cmid.ID) (cmid.End, error) {
	if m.channel == 0 {
		if err := m.start(); err != nil {
			return nil, err
		}
	}
	return &end{m: m, id: id, claims: map[netip.AddrPort]ibv.Ptr{}}, nil
}

func (m *Manager) start() (err error) {
	if err := ibv.LoadCM(); err != nil {
		return err
	}
	channel, errno := ibv.CreateEventChannel.New()
	if errno == syscall.ENODEV || errno == syscall.ENOENT {
		return &ibv.CallError{Call: "rdma_create_event_channel", Errno: errno, Class: provider.ErrNoDevice, Advice: "/dev/infiniband/rdma_cm is missing: load the module rdma_ucm, and give a container the node"}
	}
	if errno != 0 {
		return ibv.Failed("rdma_create_event_channel", errno)
	}
	m.channel = channel
	m.channelFD().SetNonblock()
	m.netlink, err = sys.WatchInterfaces()
	if err == nil {
		err = errors.Join(m.poller.Add(m.netlink, m.readNetlink), m.poller.Add(m.channelFD(), m.readEvent))
	}
	if err != nil {
		m.stop()
	}
	return err
}

func (m *Manager) channelFD() sys.FD { return sys.FD(ibv.At[ibv.EventChannel](m.channel).FD) }

func (m *Manager) stop() {
	if m.netlink != sys.NoFD {
		m.poller.Remove(m.netlink)
		m.netlink.Close()
	}
	m.poller.Remove(m.channelFD())
	ibv.DestroyEventChannel.Call(m.channel)
	m.channel = 0
}

func (m *Manager) readNetlink() {
	m.Lock()
	if m.channel != 0 {
		m.netlink.Discard()
	}
	m.Unlock()
	m.Refresh() // A new MTU or interface raises no event.
	m.AddressesChanged()
}

// Fail gives every ID its last event, and ends the calls that wait.
func (m *Manager) Fail(cause error) {
	m.Lock()
	defer m.Unlock()
	m.Manager.Fail(cause)
	for _, e := range m.owners {
		e.fail(cause)
	}
}

// Close ends every connection. The kernel tells their peers. gone says that the device is being removed.
func (m *Manager) Close(gone bool) {
	m.Fail(provider.ErrClosed)
	m.running.Wait()
	m.Wait()
	m.Lock()
	defer m.Unlock()
	m.Manager.Close()
	if m.channel == 0 {
		return
	}
	if gone {
		forgetRemovedDevices()
	}
	m.stop()
}

// forgetRemovedDevices makes librdmacm close its own context of a device that has gone,
// which it does only when it lists them. The removal of some drivers waits for that.
func forgetRemovedDevices() {
	if list, errno := ibv.GetCMDevices.New(0); errno == 0 {
		ibv.FreeCMDevices.Call(list)
	}
}

func (m *Manager) destroy(ptr ibv.Ptr) {
	delete(m.owners, ptr)
	ibv.DestroyID.Do(ptr)
}
