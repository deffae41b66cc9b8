package hwcm

import (
	"context"
	"net/netip"
	"syscall"
	"time"

	"github.com/weft/weft/internal/cmid"
	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// phase is how far a connection has come.
type phase uint8

const (
	phaseNone       phase = iota
	phaseConnecting       // It lasts from Connect to the peer's answer.
	phaseAnswered
	phaseRequested // A passive end is undecided.
	phaseAccepted
	phaseConnected
	phaseEnded // It gets no more events.
)

// end implements cmid.End. Its fields are under the manager's lock.
type end struct {
	m      *Manager
	id     *cmid.ID
	phase  phase
	claims map[netip.AddrPort]ibv.Ptr // Each is one of librdmacm's IDs.
	ptr    ibv.Ptr                    // This is the one that is resolved, or that a request came with.
	timer  *time.Timer                // It ends a phase that the kernel would not.
	result chan error                 // Resolve or Join waits for this.

	// A listener has these.
	backlog   int
	undecided int

	// A connection has these.
	listener *end              // It counts the end as undecided.
	params   provider.CMParams // These are this end's.
	offer    ibv.ConnParam     // It has the read depths of a request.
	calling  chan struct{}     // It is closed when rdma_connect has returned.

	// A member of a group has these.
	joined bool // librdmacm has been asked to join.
	group  provider.CMDestination
}

func (e *end) datagrams() bool { return e.id.Space == provider.PortSpaceUDP }

// enter starts a phase.
func (e *end) enter(p phase) {
	e.phase = p
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
	if e.listener != nil {
		e.listener.undecided--
		e.listener = nil
	}
}

// limit calls expire, under the lock, if the phase lasts too long.
func (e *end) limit(patience time.Duration, expire func()) {
	p := e.phase
	e.timer = time.AfterFunc(patience, func() {
		e.m.Lock()
		defer e.m.Unlock()
		if e.phase == p {
			expire()
		}
	})
}

// finish gives the ID its last event, unless it has had it.
func (e *end) finish(last provider.CMEventType, cause error) {
	if e.phase != phaseEnded {
		e.enter(phaseEnded)
		e.answer(cause)
		e.id.Raise(provider.CMEvent{Type: last, Err: cause})
	}
}

func (e *end) fail(cause error) { e.finish(provider.CMFailed, cause) }

// await releases the lock until the event comes that answers a call, unless the call has failed.
func (e *end) await(ctx context.Context, call string, errno syscall.Errno) error {
	if errno != 0 {
		return ibv.Failed(call, errno)
	}
	result := make(chan error, 1)
	e.result = result
	e.m.Unlock()
	defer e.m.Lock()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// answer ends the wait of Resolve or Join.
func (e *end) answer(err error) {
	if e.result != nil {
		e.result <- err
		e.result = nil
	}
}

// Close waits for a call of rdma_connect, which would otherwise take whichever QP has the
// number next, and on iWARP for the call's outcome.
func (e *end) Close() {
	e.enter(phaseEnded)
	e.answer(provider.ErrClosed)
	if calling := e.calling; calling != nil {
		e.m.Unlock()
		<-calling
		e.m.Lock()
		e.abandon()
	}
	if e.joined {
		e.leave()
	}
	if e.ptr != 0 {
		e.m.destroy(e.ptr)
		e.ptr = 0
	}
}

// abandon destroys a dialled ID without the lock. On iWARP the kernel first waits for the
// peer's answer, which this very device may have yet to give.
func (e *end) abandon() {
	m, ptr := e.m, e.ptr
	if ptr == 0 || m.Err() != nil { // The device may be past waiting for what runs.
		return
	}
	e.ptr = 0
	delete(m.owners, ptr)
	m.running.Add(1)
	m.Unlock()
	ibv.DestroyID.Do(ptr)
	m.running.Done()
	m.Lock()
}
