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

func (id *cmID) room() room {
	if id.datagrams() {
		return room{180, 136, 136}
	}
	return room{provider.RequestRoom, provider.AcceptRoom, provider.RejectRoom}
}

func (id *cmID) checkPrivate(private []byte, room int) error {
	if id.dev.iwarp {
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

func (id *cmID) resolveError(call string, errno syscall.Errno) error {
	if errno == syscall.ETIMEDOUT {
		return id.setUpError(call, errno)
	}
	advice := "no path of " + id.dev.name + " leads to " + id.route.Remote.Addr().String() + ": ping it, and on InfiniBand check the subnet manager"
	return &ibv.CallError{Call: call, Errno: cmp.Or(errno, syscall.EHOSTUNREACH), Class: provider.ErrUnreachable, Advice: advice}
}

func (id *cmID) setUpError(call string, errno syscall.Errno) error {
	switch errno {
	case syscall.ECONNREFUSED:
		return provider.ErrRefused
	case syscall.ETIMEDOUT:
		return provider.Errorf(provider.ErrNoAnswer, "%s: nothing was heard from %v: check that it is up, and with `weft doctor HOST` that it speaks the transport of %s", call, id.route.Remote.Addr(), id.dev.name)
	case syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE:
		return &ibv.CallError{Call: call, Errno: errno, Class: provider.ErrDisconnected, Advice: "the peer has closed the connection"}
	}
	return ibv.Failed(call, cmp.Or(errno, syscall.EPROTO))
}

// refusal explains the event that ends a set-up. Its status is an errno below zero, and
// otherwise the code in InfiniBand's message.
func (id *cmID) refusal(e *cmEvent) error {
	reason, errno := mad.Reason(e.Status), ibv.Errno(e.Status)
	switch {
	case id.phase != phaseConnecting && e.Type != ibv.CMUnreachable && (id.dev.iwarp || reason == mad.ReasonTimeout):
		return errWithdrawn
	case id.dev.iwarp && e.Type == ibv.CMRejected && (errno != syscall.ECONNREFUSED || len(e.private) > 0):
		reason = mad.ReasonConsumer // MPA gives none
	case e.Status <= 0:
		return id.setUpError("rdma_connect", errno)
	case id.datagrams():
		reason = cmp.Or(serviceReasons[e.Status], mad.ReasonUnsupported)
	}
	if reason == mad.ReasonNoService && id.phase == phaseConnecting {
		return provider.ErrRefused
	}
	return &provider.Rejection{Reason: int(reason), Text: reason.String(), Private: provider.Padded(e.private, id.room().reject)}
}

// serviceReasons translates the status of a datagram service's answer.
var serviceReasons = map[int32]mad.Reason{
	int32(mad.StatusNoService): mad.ReasonNoService,
	int32(mad.StatusRejected):  mad.ReasonConsumer,
	int32(mad.StatusNoQP):      mad.ReasonNoQP,
}
