package iwarp

import (
	"net/netip"
	"time"

	"github.com/weft/weft/internal/clock"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// Setup is one end of a connection, from its handshake on. Its fields and methods need
// Config.Setups.
type Setup struct {
	// Notify takes the events, perhaps under a pair's lock, and must not block. It is set
	// before any can come.
	Notify func(provider.CMEvent)

	host   *Host
	stream link.Stream // This is nil once the handshake has ended, for good or ill.
	timer  clock.Timer
	inbox  []byte // So much of the peer's frame has come.
	conn   *Conn

	request  wire.Frame
	listener *Listener // This counts it, until it is decided.
	offered  bool      // The program has been told of the request.
	dialling
}

// QP is a pair that a handshake is to connect.
type QP struct {
	*queue.Pair
	// Connected runs under the pair's lock, as it moves to RTS.
	Connected func()
}

// await has step called, under the lock, when the stream is ready.
func (s *Setup) await(interest link.Interest, step func()) error {
	return s.stream.Want(interest, func() { s.locked(step) })
}

func (s *Setup) locked(step func()) {
	s.host.Setups.Lock()
	defer s.host.Setups.Unlock()
	if s.stream != nil {
		step()
	}
}

// Neighbours knows of peers on this host. Those are waited for, since their death would end
// the stream.
type Neighbours interface {
	IsLocal(netip.Addr) bool
	// Listens reports whether the listener at an address is Weft on this host, and so will answer.
	Listens(netip.AddrPort) bool
}

func (h *Host) isLocal(stream link.Stream) bool {
	_, remote := stream.Addrs()
	return h.Neighbours != nil && h.Neighbours.IsLocal(remote.Addr())
}

// overslept is how late a timer shows that this process was stopped or starved.
const overslept = time.Second

// limit has expire called, under the lock, unless the handshake ends or is limited anew.
func (s *Setup) limit(patience time.Duration, expire func()) {
	stop(s.timer)
	var timer clock.Timer
	start := s.host.Clock.Now()
	timer = s.host.Clock.AfterFunc(patience, func() {
		s.locked(func() {
			switch {
			case s.timer != timer:
			case s.host.Clock.Now()-start-patience > overslept: // What it waits for may lie unread.
				s.limit(patience, expire)
			default:
				expire()
			}
		})
	})
	s.timer = timer
}

// readFrame returns the peer's frame once it is whole. It reads nothing beyond.
func (s *Setup) readFrame(reply bool) (*wire.Frame, error) {
	if s.inbox == nil {
		s.inbox = make([]byte, 0, wire.MaxFrameSize)
	}
	for {
		size, err := wire.FrameSize(s.inbox, reply)
		if err != nil {
			return nil, err
		}
		if len(s.inbox) == size {
			frame, err := wire.ParseFrame(s.inbox, reply)
			return &frame, err
		}
		n, err := s.stream.Read(s.inbox[len(s.inbox):size])
		s.inbox = s.inbox[:len(s.inbox)+n]
		if n == 0 {
			return nil, err
		}
	}
}

// finish ends the handshake, and returns the stream.
func (s *Setup) finish() link.Stream {
	stream := s.stream
	s.timer.Stop()
	s.listener.forget(s)
	s.stream, s.listener = nil, nil
	return stream
}

// fail ends the handshake for a reason that the program must hear.
func (s *Setup) fail(err error) {
	s.finish().Close()
	s.Notify(provider.CMEvent{Type: provider.CMFailed, Err: err})
}

// connect gives the stream to a QP in INIT, and lets begin start the conn.
func (s *Setup) connect(qp QP, t terms, begin func(*Conn)) error {
	qp.Lock()
	defer qp.Unlock()
	switch {
	case qp.Closed():
		return provider.Errorf(provider.ErrClosed, "the connection's QP is closed")
	case qp.Attr().State != provider.StateInit:
		return provider.Errorf(provider.ErrState, "the connection's QP is in the state %v, and must be in INIT", qp.Attr().State)
	}
	qp.Connected()
	s.conn = s.host.start(qp.Pair, s.finish(), t, s.Notify)
	begin(s.conn)
	return nil
}

// Connected reports whether the handshake has succeeded.
func (s *Setup) Connected() bool { return s.conn != nil }

// Close refuses, abandons or disconnects, as the state requires.
func (s *Setup) Close() {
	switch {
	case s.conn != nil:
		s.conn.disconnect()
	case s.stream != nil: // A rejection would say that the program had seen the request.
		s.finish().Close()
	}
}
