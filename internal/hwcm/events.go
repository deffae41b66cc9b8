package hwcm

import (
	"bytes"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// cmEvent is a copy of an event that has been acknowledged.
type cmEvent struct {
	ibv.CMEvent
	private []byte
}

// readCM handles one event, on the device's goroutine.
func (d *Manager) readCM() {
	m := d
	m.mu.Lock()
	e := d.nextEvent()
	removed := e != nil && e.Type == ibv.CMDeviceRemoval
	if e != nil && e.Type == ibv.CMConnectRequest {
		m.owners[e.Listener].requested(e)
	} else if e != nil && !removed && m.owners[e.ID] != nil { // or it is being abandoned
		m.owners[e.ID].handle(e)
	}
	m.mu.Unlock()
	if removed {
		d.device.Vanish()
	}
}

func (d *Manager) nextEvent() *cmEvent {
	var ptr ibv.Ptr
	if d.channel == 0 || ibv.GetCMEvent.Do(d.channel, uintptr(unsafe.Pointer(&ptr))) != 0 {
		return nil
	}
	defer ibv.AckCMEvent.Do(ptr)
	e := &cmEvent{CMEvent: *ibv.At[ibv.CMEvent](ptr)}
	if e.Private != 0 {
		e.private = bytes.Clone(unsafe.Slice(ibv.At[byte](e.Private), e.PrivateLen))
	}
	return e
}

func (id *cmID) handle(e *cmEvent) {
	if id.phase == phaseEnded {
		return
	}
	errno := ibv.Errno(e.Status)
	switch e.Type {
	case ibv.CMAddrResolved:
		id.resolved()
	case ibv.CMRouteResolved:
		id.request()
	case ibv.CMMulticastJoin:
		id.admitted(e)
	case ibv.CMConnectResponse:
		id.enter(phaseAnswered)
		id.raise(provider.CMEvent{Type: provider.CMResponse, Private: provider.Padded(e.private, id.room().accept)})
	case ibv.CMEstablished:
		id.established(e)
	case ibv.CMDisconnected:
		if id.phase == phaseAccepted && !id.dev.iwarp { // the farewell has overtaken the confirmation
			id.established(e)
		}
		ibv.Disconnect.Do(id.ptr) // the peer waits for this answer
		id.disconnected()
	case ibv.CMAddrError:
		id.fail(id.resolveError("rdma_resolve_addr", errno))
	case ibv.CMRouteError:
		id.fail(id.resolveError("rdma_resolve_route", errno))
	case ibv.CMMulticastError:
		id.fail(id.resolveError("rdma_join_multicast", errno))
	case ibv.CMRejected, ibv.CMUnreachable, ibv.CMConnectError:
		id.fail(id.refusal(e))
	}
}

func (id *cmID) established(e *cmEvent) {
	private := provider.Padded(e.private, id.room().accept)
	switch {
	case id.datagrams():
		id.enter(phaseEnded)
		id.raise(provider.CMEvent{Type: provider.CMEstablished, Private: private, Destination: id.destinationOf(e)})
	case id.phase == phaseConnecting: // iWARP has no third message
		id.agree(id.params.MaxReadsIn, id.params.MaxReadsOut)
		id.enter(phaseConnected)
		id.raise(provider.CMEvent{Type: provider.CMResponse, Private: private})
	case id.phase == phaseAccepted:
		id.enter(phaseConnected)
		id.raise(provider.CMEvent{Type: provider.CMEstablished})
	}
}
