package hwcm

import (
	"bytes"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// event is a copy of an event that has been acknowledged.
type event struct {
	ibv.CMEvent
	private []byte
}

// readEvent handles one event, on the device's goroutine.
func (m *Manager) readEvent() {
	m.Lock()
	ev := m.nextEvent()
	removed := false
	switch {
	case ev == nil:
	case ev.Type == ibv.CMDeviceRemoval:
		removed = true
	case ev.Type == ibv.CMConnectRequest:
		m.owners[ev.Listener].requested(ev)
	case m.owners[ev.ID] != nil: // Otherwise it is being abandoned.
		m.owners[ev.ID].handle(ev)
	}
	m.Unlock()
	if removed {
		m.device.Vanish()
	}
}

func (m *Manager) nextEvent() *event {
	var ptr ibv.Ptr
	if m.channel == 0 || ibv.GetCMEvent.Do(m.channel, uintptr(unsafe.Pointer(&ptr))) != 0 {
		return nil
	}
	defer ibv.AckCMEvent.Do(ptr)
	ev := &event{CMEvent: *ibv.At[ibv.CMEvent](ptr)}
	if ev.Private != 0 {
		ev.private = bytes.Clone(unsafe.Slice(ibv.At[byte](ev.Private), ev.PrivateLen))
	}
	return ev
}

func (e *end) handle(ev *event) {
	if e.phase == phaseEnded {
		return
	}
	errno := ibv.Errno(ev.Status)
	switch ev.Type {
	case ibv.CMAddrResolved:
		e.resolved()
	case ibv.CMRouteResolved:
		e.request()
	case ibv.CMMulticastJoin:
		e.admitted(ev)
	case ibv.CMConnectResponse:
		e.enter(phaseAnswered)
		e.id.Raise(provider.CMEvent{Type: provider.CMResponse, Private: provider.Padded(ev.private, e.room().accept)})
	case ibv.CMEstablished:
		e.established(ev)
	case ibv.CMDisconnected:
		if e.phase == phaseAccepted && !e.m.iwarp { // The farewell has overtaken the confirmation.
			e.established(ev)
		}
		ibv.Disconnect.Do(e.ptr) // The peer waits for this answer.
		e.disconnected()
	case ibv.CMAddrError:
		e.fail(e.resolveError("rdma_resolve_addr", errno))
	case ibv.CMRouteError:
		e.fail(e.resolveError("rdma_resolve_route", errno))
	case ibv.CMMulticastError:
		e.fail(e.resolveError("rdma_join_multicast", errno))
	case ibv.CMRejected, ibv.CMUnreachable, ibv.CMConnectError:
		e.fail(e.refusal(ev))
	}
}

func (e *end) established(ev *event) {
	private := provider.Padded(ev.private, e.room().accept)
	switch {
	case e.datagrams():
		e.enter(phaseEnded)
		e.id.Raise(provider.CMEvent{Type: provider.CMEstablished, Private: private, Destination: e.destinationOf(ev)})
	case e.phase == phaseConnecting: // There is no third message on iWARP.
		e.agree(e.params.MaxReadsIn, e.params.MaxReadsOut)
		e.enter(phaseConnected)
		e.id.Raise(provider.CMEvent{Type: provider.CMResponse, Private: private})
	case e.phase == phaseAccepted:
		e.enter(phaseConnected)
		e.id.Raise(provider.CMEvent{Type: provider.CMEstablished})
	}
}
