package hwcm

import (
	"net/netip"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// phase is how far an ID has come.
type phase uint8

const (
	phaseIdle phase = iota // perhaps bound
	phaseListening
	phaseResolving // its address
	phaseResolved
	phaseJoining
	phaseJoined
	phaseConnecting // from Connect to the peer's answer
	phaseAnswered
	phaseRequested // a passive one, undecided
	phaseAccepted
	phaseConnected
	phaseEnded // it gets no more events
)

// cmID implements provider.CMID. Its fields are under the manager's lock.
type cmID struct {
	dev     *Manager
	space   provider.PortSpace
	handler provider.CMHandler
	phase   phase
	closed  bool
	route   provider.CMRoute
	ptr     ibv.Ptr     // librdmacm's, unless it is bound to a wildcard
	timer   *time.Timer // ends a phase that the kernel would not
	result  chan error  // of Resolve or Join, while one waits

	// A listener's.
	covers    map[netip.Addr]ibv.Ptr // a wildcard has one of librdmacm's IDs for each address
	missed    error                  // why it lacks some
	backlog   int
	undecided int

	// A connection's.
	listener *cmID             // counts it as undecided
	params   provider.CMParams // this end's
	offer    ibv.ConnParam     // the read depths of a request
	calling  chan struct{}     // closed when rdma_connect has returned

	// A group's.
	joined bool // librdmacm has been asked to
	group  provider.CMDestination
}

func (d *Manager) newID(space provider.PortSpace, handler provider.CMHandler) *cmID {
	id := &cmID{dev: d, space: space, handler: handler}
	d.ids[id] = struct{}{}
	return id
}

func (id *cmID) datagrams() bool { return id.space == provider.PortSpaceUDP }

// create makes one of librdmacm's IDs, whose events come to this one.
func (id *cmID) create() (ibv.Ptr, error) {
	var ptr ibv.Ptr
	if errno := ibv.CreateID.Do(id.dev.channel, uintptr(unsafe.Pointer(&ptr)), 0, uintptr(id.space)); errno != 0 {
		return 0, ibv.Failed("rdma_create_id", errno)
	}
	id.dev.owners[ptr] = id
	return ptr, nil
}

func (m *Manager) destroy(ptr ibv.Ptr) {
	delete(m.owners, ptr)
	ibv.DestroyID.Do(ptr)
}

// do runs a call under the lock, if the ID is open.
func (id *cmID) do(call func() error) error {
	m := id.dev
	m.mu.Lock()
	defer m.mu.Unlock()
	if id.closed {
		return provider.ErrClosed
	}
	if m.err != nil {
		return m.err
	}
	return call()
}

// SetHandler implements provider.CMID.
func (id *cmID) SetHandler(handler provider.CMHandler) {
	id.dev.mu.Lock()
	defer id.dev.mu.Unlock()
	id.handler = handler
}

// Route implements provider.CMID.
func (id *cmID) Route() provider.CMRoute {
	id.dev.mu.Lock()
	defer id.dev.mu.Unlock()
	return id.route
}

// enter starts a phase.
func (id *cmID) enter(p phase) {
	if id.phase = p; id.timer != nil {
		id.timer.Stop()
		id.timer = nil
	}
	if id.listener != nil && p != phaseRequested {
		id.listener.undecided--
		id.listener = nil
	}
}

// limit calls expire, under the lock, if the phase lasts too long.
func (id *cmID) limit(patience time.Duration, expire func()) {
	p := id.phase
	id.timer = time.AfterFunc(patience, func() {
		id.do(func() error {
			if id.phase == p {
				expire()
			}
			return nil
		})
	})
}

func (id *cmID) raise(event provider.CMEvent) {
	event.ID = id
	id.dev.notify(id, event)
}

// end gives the ID its last event, unless it has had it.
func (id *cmID) end(last provider.CMEventType, cause error) {
	if id.phase != phaseEnded {
		id.enter(phaseEnded)
		id.answer(cause)
		id.raise(provider.CMEvent{Type: last, Err: cause})
	}
}

func (id *cmID) fail(cause error) { id.end(provider.CMFailed, cause) }

// answer ends the wait of Resolve or Join.
func (id *cmID) answer(err error) {
	if id.result != nil {
		id.result <- err
		id.result = nil
	}
}

// Close implements provider.CMID. It waits for a call of rdma_connect, which would
// otherwise take whichever QP has the number next, and on iWARP for the call's outcome.
func (id *cmID) Close() error {
	m := id.dev
	m.mu.Lock()
	defer m.mu.Unlock()
	if id.closed {
		return provider.ErrClosed
	}
	id.closed = true
	id.enter(phaseEnded)
	id.answer(provider.ErrClosed)
	if calling := id.calling; calling != nil {
		m.mu.Unlock()
		<-calling
		m.mu.Lock()
		id.abandon()
	}
	id.release()
	return nil
}

// abandon destroys a dialled ID without the lock. On iWARP the kernel first waits for the
// peer's answer, which this very device may have yet to give.
func (id *cmID) abandon() {
	m, ptr := id.dev, id.ptr
	if ptr == 0 || m.err != nil { // the device may be past waiting for what runs
		return
	}
	id.ptr = 0
	delete(m.owners, ptr)
	m.running.Add(1)
	m.mu.Unlock()
	ibv.DestroyID.Do(ptr)
	m.running.Done()
	m.mu.Lock()
}

func (id *cmID) release() {
	m := id.dev
	if id.joined {
		id.leave()
	}
	if id.ptr != 0 {
		m.destroy(id.ptr)
		id.ptr = 0
	}
	id.uncover(nil)
	delete(m.ids, id)
}
