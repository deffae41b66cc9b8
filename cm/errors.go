package cm

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/netlike"
	"github.com/weft/weft/internal/provider"
)

// The classes of errors, for [errors.Is]. Those of package verbs occur too: an
// address without a route gives verbs.ErrUnreachable, and a closed handle
// verbs.ErrClosed. A port that is taken gives syscall.EADDRINUSE.
//
// A failed call's error is a net.Error. A context's deadline and a silent peer are
// timeouts, the former matches os.ErrDeadlineExceeded, and a closed handle net.ErrClosed.
var (
	// ErrRefused means that nothing listens on the port. It matches syscall.ECONNREFUSED.
	ErrRefused = provider.ErrRefused
	// ErrRejected means that the peer said no. The error is a [*RejectError].
	ErrRejected = provider.ErrRejected
	// ErrNoAnswer means that the peer was silent for 10 seconds, or on iWARP for
	// its timeout. It matches syscall.ETIMEDOUT.
	ErrNoAnswer = provider.ErrNoAnswer
	// ErrDisconnected means that one end has disconnected, that the peer has died or
	// vanished, or that the QP has failed. It matches syscall.ECONNRESET.
	ErrDisconnected = provider.ErrDisconnected
)

var (
	errNoHandle   = provider.Invalidf("cm: the handle is nil or zero: use the one that its constructor returned")
	errBadRequest = errors.New("the peer's QP cannot be reached as its request says")
	errDecided    = provider.Errorf(provider.ErrClosed, "the request has already been accepted or rejected")
)

// ReasonConsumer is the reason that [Request.Reject] and rdma_reject give.
const ReasonConsumer = 28

// RejectError is a peer's rejection (RDMA_CM_EVENT_REJECTED).
type RejectError struct {
	_           struct{}
	Reason      int    // This is InfiniBand's code.
	PrivateData []byte // It is padded with zeros.
	text        string
}

func (e *RejectError) Error() string {
	return fmt.Sprintf("%v: %s (reason %d)", ErrRejected, e.text, e.Reason)
}

// Unwrap returns [ErrRejected].
func (e *RejectError) Unwrap() error { return ErrRejected }

// peersFault reports whether a failed acceptance says nothing about the next.
func peersFault(err error) bool {
	return errors.Is(err, ErrRejected) || errors.Is(err, ErrNoAnswer) || errors.Is(err, ErrDisconnected) || errors.Is(err, errBadRequest)
}

// wrap names the call that failed, and gives a rejection its public type.
func wrap(call string, err error) error {
	if err == nil {
		return nil
	}
	if r, ok := errors.AsType[*provider.Rejection](err); ok {
		err = &RejectError{Reason: r.Reason, PrivateData: r.Private, text: r.Text}
	}
	return netlike.Cause(fmt.Errorf("cm: %s: %w", call, err))
}
