package tcp

import (
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/waiter"
)

// backlog is how many connections wait to be accepted.
const backlog = 1024

// Listen takes a port, or with port 0 a free one. A zero address or [::] stands for all of the
// endpoint's, and 0.0.0.0 for those of IPv4. The listener also has the method SetDeadline, and
// the connections CloseWrite.
func (s *Stack) Listen(local netip.AddrPort) (net.Listener, error) {
	if !s.made() {
		return nil, errNoHandle
	}
	end, err := s.newSocket(protocolOf(local.Addr()))
	if err == nil {
		end.SocketOptions().SetReuseAddress(true) // past the connections of an earlier listener
		if err = asError(end.Bind(fullAddress(local))); err == nil {
			err = asError(end.Listen(backlog))
		}
		if err == nil {
			return &listener{end: end, addr: end.localAddr(), done: make(chan struct{})}, nil
		}
		end.Close()
	}
	return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: net.TCPAddrFromAddrPort(local), Err: err}
}

type listener struct {
	end    socket
	addr   *net.TCPAddr
	closed atomic.Bool
	done   chan struct{}
	by     atomic.Pointer[time.Time] // the deadline
}

func (l *listener) Accept() (net.Conn, error) {
	entry, ready := waiter.NewChannelEntry(waiter.ReadableEvents)
	l.end.events.EventRegister(&entry)
	defer l.end.events.EventUnregister(&entry)
	for !l.closed.Load() && !l.end.stack.closing.Load() {
		var due <-chan time.Time
		if by := l.by.Load(); by != nil && !by.IsZero() {
			left := time.Until(*by)
			if left <= 0 {
				return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.addr, Err: os.ErrDeadlineExceeded}
			}
			due = time.After(left)
		}
		var remote tcpip.FullAddress
		if end, events, err := l.end.Accept(&remote); err == nil {
			return newConn(socket{end, events, l.end.stack}, remote), nil
		}
		select { // a listener fails only as it closes
		case <-ready:
		case <-due:
		case <-l.done:
		case <-l.end.stack.stopped:
		}
	}
	return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.addr, Err: net.ErrClosed}
}

func (l *listener) SetDeadline(t time.Time) error {
	if l.closed.Load() {
		return &net.OpError{Op: "set", Net: "tcp", Addr: l.addr, Err: net.ErrClosed}
	}
	l.by.Store(&t)
	l.end.events.Notify(waiter.ReadableEvents) // so that each Accept looks at it
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Close() error {
	if l.closed.Swap(true) {
		return &net.OpError{Op: "close", Net: "tcp", Addr: l.addr, Err: net.ErrClosed}
	}
	close(l.done)
	l.end.Close()
	return nil
}
