package soft

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/provider"
)

// cmState is a device's connection manager, which starts with its first ID.
type cmState struct {
	mu      sync.Mutex
	manager *manager
	closed  bool
	dropped atomic.Uint64 // messages
}

// cmLinger is how long a closing device waits for its peers to hear of it. A simulated
// one does not wait, since that is also how its host crashes.
const cmLinger = 500 * time.Millisecond

// manager runs an ibcm.Engine on a device. One goroutine takes the wire's messages;
// unless the device is simulated, a second serves the sockets
// of this host's peers.
type manager struct {
	router
	notices
	inbox   chan arrival
	stop    chan struct{}
	stopped chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	engine   *ibcm.Engine
	ids      map[*cmID]struct{}
	ports    map[portName]*portClaim
	wires    map[provider.GID]*cmWire
	knocks   map[ibcm.Peer][]*ibcm.Conn // those that wait to hear whether a peer's port is closed
	local    localPeers
	timer    *time.Timer
	deadline time.Time // the timer's
	closing  bool
	quiet    chan struct{} // closed, and then nil, when a closing device need not linger
}

// NewCMID implements provider.Device.
func (d *device) NewCMID(space provider.PortSpace, handler provider.CMHandler) (provider.CMID, error) {
	if space != provider.PortSpaceTCP && space != provider.PortSpaceUDP {
		return nil, provider.Unsupportedf("port space %#x is neither TCP nor UDP", uint16(space))
	}
	if d.streams != nil {
		return d.streams.newID(space, handler)
	}
	m, err := d.startCM()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing {
		return nil, provider.ErrClosed
	}
	return m.newID(space, handler), nil
}

func (d *device) startCM() (*manager, error) {
	d.cm.mu.Lock()
	defer d.cm.mu.Unlock()
	if d.cm.closed {
		return nil, provider.ErrClosed
	}
	if d.cm.manager != nil {
		return d.cm.manager, nil
	}
	m := &manager{
		router: router{d}, inbox: make(chan arrival, cmInbox),
		stop: make(chan struct{}), stopped: make(chan struct{}),
		ids: map[*cmID]struct{}{}, ports: map[portName]*portClaim{}, wires: map[provider.GID]*cmWire{},
	}
	m.engine = ibcm.New(m)
	m.engine.Floor = d.options.Patience
	if !d.simulated {
		if err := m.startLocal(); err != nil {
			return nil, err
		}
	}
	m.running.Go(m.run)
	d.cm.manager = m
	return m, nil
}

// closeCM ends every connection. It needs the data path to be running still.
func (d *device) closeCM() {
	if d.streams != nil {
		d.streams.close()
	}
	d.cm.mu.Lock()
	m, first := d.cm.manager, !d.cm.closed
	d.cm.closed = true
	d.cm.mu.Unlock()
	if m == nil {
		return
	}
	if first {
		m.close()
	}
	<-m.stopped
}

func (m *manager) close() {
	quiet := make(chan struct{})
	m.mu.Lock()
	m.closing = true
	for id := range m.ids {
		m.notify(&id.mailbox, provider.CMEvent{Type: provider.CMFailed, ID: id, Err: provider.ErrClosed})
		id.release()
	}
	m.quiet = quiet
	m.unlock()

	linger := time.NewTimer(cmLinger)
	select {
	case <-quiet:
	case <-linger.C:
	}
	linger.Stop()
	close(m.stop)
	if m.local.poller != nil {
		m.local.poller.Wake()
	}
	m.running.Wait()

	m.mu.Lock()
	m.closeLocal()
	for _, w := range m.wires {
		w.Close()
	}
	clear(m.wires)
	m.engine = ibcm.New(m) // with no deadline, so that the timer stops for good
	m.unlock()
	m.dispatched.Wait()
	close(m.stopped)
}

func (m *manager) run() {
	for {
		select {
		case a := <-m.inbox:
			m.receive(a)
		case <-m.stop:
			return
		}
	}
}

// unlock carries out what the engine wants, and releases mu.
func (m *manager) unlock() {
	defer m.mu.Unlock()
	m.flush()
	if m.quiet != nil && (m.dev.simulated || !m.engine.Disconnecting()) {
		close(m.quiet)
		m.quiet = nil
	}
	deadline := m.engine.Deadline()
	if deadline.Equal(m.deadline) {
		return
	}
	if m.deadline = deadline; m.timer != nil {
		m.timer.Stop()
	}
	if !deadline.IsZero() {
		m.timer = time.AfterFunc(time.Until(deadline), m.tick)
	}
}

func (m *manager) tick() {
	m.mu.Lock()
	defer m.unlock()
	m.deadline = time.Time{}
	m.engine.Tick(time.Now())
}

// MTU implements ibcm.Host.
func (m *manager) MTU(peer ibcm.Peer) provider.MTU {
	mtu := m.port().MTU
	if peer.Channel != 0 {
		return mtu
	}
	if route, err := m.dev.world.RouteTo(m.zoned(peer.Remote.Addr())); err == nil && route.MTU != 0 {
		return min(mtu, route.MTU)
	}
	return mtu
}

// Random implements ibcm.Host.
func (m *manager) Random() uint32 { return m.dev.world.Random() }
