package hwcm

import (
	"cmp"
	"syscall"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// room is how much private data InfiniBand's messages carry.
type room struct{ request, accept, reject int }

func (e *end) room() room {
	if e.datagrams() {
		return room{180, 136, 136}
	}
	return room{provider.RequestRoom, provider.AcceptRoom, provider.RejectRoom}
}

func (e *end) checkPrivate(private []byte, room int) error {
	if e.m.iwarp {
		room = provider.IWARPRoom
	}
	return provider.CheckPrivate(private, room)
}

var errWithdrawn = provider.Errorf(provider.ErrDisconnected, "the peer has withdrawn")

// lateError explains a call that answers a peer. The kernel refuses those once the peer
// has given up.
func lateError(call string, errno syscall.Errno) error {
	switch errno {
	case syscall.EINVAL, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.ENOTCONN, syscall.EPIPE:
		return &ibv.CallError{Call: call, Errno: errno, Class: provider.ErrDisconnected, Advice: "the peer has withdrawn"}
	}
	return ibv.Failed(call, errno)
}

func (e *end) resolveError(call string, errno syscall.Errno) error {
	if errno == syscall.ETIMEDOUT {
		return e.setUpError(call, errno)
	}
	advice := "no path of " + e.m.name + " leads to " + e.id.Path.Remote.Addr().String() + ": ping it, and on InfiniBand check the subnet manager"
	return &ibv.CallError{Call: call, Errno: cmp.Or(errno, syscall.EHOSTUNREACH), Class: provider.ErrUnreachable, Advice: advice}
}

func (e *end) setUpError(call string, errno syscall.Errno) error {
	switch errno {
	case syscall.ECONNREFUSED:
		return provider.ErrRefused
	case syscall.ETIMEDOUT:
		return provider.Errorf(provider.ErrNoAnswer, "%s: nothing was heard from %v: check that it is up, and with `weft doctor HOST` that it speaks the transport of %s", call, e.id.Path.Remote.Addr(), e.m.name)
	case syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE:
		return &ibv.CallError{Call: call, Errno: errno, Class: provider.ErrDisconnected, Advice: "the peer has closed the connection"}
	}
	return ibv.Failed(call, cmp.Or(errno, syscall.EPROTO))
}

// refusal explains the event that ends a set-up. Its status is an errno below zero, and
// otherwise the code in InfiniBand's message.
func (e *end) refusal(ev *event) error {
	reason, errno := mad.Reason(ev.Status), ibv.Errno(ev.Status)
	peerGaveUp := ev.Type != ibv.CMUnreachable && (e.m.iwarp || reason == mad.ReasonTimeout)
	portClosed := errno == syscall.ECONNREFUSED && len(ev.private) == 0
	switch {
	case e.phase != phaseConnecting && peerGaveUp:
		return errWithdrawn
	case e.m.iwarp && ev.Type == ibv.CMRejected && !portClosed:
		reason = mad.ReasonConsumer // MPA gives none.
	case ev.Status <= 0:
		return e.setUpError("rdma_connect", errno)
	case e.datagrams():
		reason = cmp.Or(serviceReasons[ev.Status], mad.ReasonUnsupported)
	}
	if reason == mad.ReasonNoService && e.phase == phaseConnecting {
		return provider.ErrRefused
	}
	return &provider.Rejection{Reason: int(reason), Text: reason.String(), Private: provider.Padded(ev.private, e.room().reject)}
}

// serviceReasons translates the status of a datagram service's answer.
var serviceReasons = map[int32]mad.Reason{
	int32(mad.StatusNoService): mad.ReasonNoService,
	int32(mad.StatusRejected):  mad.ReasonConsumer,
	int32(mad.StatusNoQP):      mad.ReasonNoQP,
}
