package hwcm

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/cmid"
	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// decisionTime is how long a program has to accept or reject.
const decisionTime = time.Minute

func (e *end) Claim(local netip.AddrPort) (uint16, error) {
	ptr, err := e.bind(local)
	if errors.Is(err, syscall.EADDRINUSE) { // That is beside the point, if the address is another device's.
		if probe, foreign := e.bind(netip.AddrPortFrom(local.Addr(), 0)); foreign != nil {
			err = foreign
		} else {
			e.m.destroy(probe)
		}
	}
	if err != nil {
		return 0, atPort(local, err)
	}
	port := ibv.At[ibv.CMID](ptr).Local.AddrPort().Port()
	e.claims[netip.AddrPortFrom(local.Addr(), port)] = ptr
	return port, nil
}

func atPort(local netip.AddrPort, err error) error {
	return fmt.Errorf("port %d of %v: %w", local.Port(), local.Addr(), err)
}

// bind returns one of librdmacm's IDs, which is bound on this device and whose events come to this end.
func (e *end) bind(local netip.AddrPort) (ptr ibv.Ptr, err error) {
	if errno := ibv.CreateID.Do(e.m.channel, uintptr(unsafe.Pointer(&ptr)), 0, uintptr(e.id.Space)); errno != 0 {
		return 0, ibv.Failed("rdma_create_id", errno)
	}
	e.m.owners[ptr] = e
	switch errno := ibv.BindAddr.Do(ptr, uintptr(unsafe.Pointer(sockaddr(local)))); errno {
	case 0:
		err = e.m.checkDevice(ptr)
	case syscall.ENODEV:
		err = provider.Errorf(syscall.EADDRNOTAVAIL, "%s cannot use %v yet: bring its interface up", e.m.name, local.Addr())
	default:
		err = ibv.Failed("rdma_bind_addr", errno)
	}
	if err != nil {
		e.m.destroy(ptr)
		return 0, err
	}
	return ptr, nil
}

func (e *end) Release(local netip.AddrPort) {
	if ptr := e.claims[local]; ptr != 0 {
		e.m.destroy(ptr)
		delete(e.claims, local)
	}
}

func (e *end) Listen(backlog int) { e.backlog = backlog }

// Serve asks for the longest backlog, since the kernel's counts only unread events. iWARP takes
// its TCP port only now.
func (e *end) Serve(local netip.AddrPort) error {
	if errno := ibv.Listen.Do(e.claims[local], cmid.MaxBacklog); errno != 0 {
		return atPort(local, ibv.Failed("rdma_listen", errno))
	}
	return nil
}

// requested makes the ID of a request to a listener.
func (e *end) requested(ev *event) {
	m := e.m
	if e.phase == phaseEnded || e.undecided >= e.backlog || m.checkDevice(ev.ID) != nil {
		m.destroy(ev.ID) // This rejects it.
		return
	}
	request := &end{
		m: m, ptr: ev.ID, phase: phaseRequested, listener: e,
		offer: ibv.ConnParam{MaxReadsIn: ev.MaxReadsIn, MaxReadsOut: ev.MaxReadsOut},
	}
	request.id = e.id.NewRequest(request, m.readRoute(ev.ID, ""))
	m.owners[ev.ID] = request
	e.undecided++
	request.limit(decisionTime, func() { // The kernel does not tell when such a peer gives up.
		ibv.Reject.Do(request.ptr, 0, 0)
		request.fail(provider.Errorf(provider.ErrDisconnected, "the request was left undecided for %v, and has been rejected", decisionTime))
	})
	e.id.Raise(provider.CMEvent{Type: provider.CMRequest, ID: request.id, Private: provider.Padded(ev.private, e.room().request)})
}
