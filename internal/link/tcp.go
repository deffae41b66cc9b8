package link

import (
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/weft/weft/internal/sys"
)

// NewTCP returns the host's TCP. A connection fails once the peer's host has been silent
// for the timeout, even if it is idle.
func NewTCP(poller *sys.Poller, timeout time.Duration) StreamNetwork {
	return func(func()) (Streams, error) {
		set, err := sys.NewSocketSet()
		if err != nil {
			return nil, err
		}
		// The set wakes the poller's goroutine by itself, which then polls it.
		if err := poller.Add(set.FD(), func() {}); err != nil {
			set.FD().Close()
			return nil, err
		}
		return &tcpSet{set: set, poller: poller, timeout: timeout, watched: true, handlers: map[sys.FD]func(){}}, nil
	}
}

// tcpSet keeps its sockets in an epoll set of their own, so that one call stops them all
// from waking the device's goroutine.
type tcpSet struct {
	set     *sys.SocketSet
	poller  *sys.Poller
	timeout time.Duration

	mu       sync.Mutex
	handlers map[sys.FD]func()
	watched  bool
	closed   bool
}

func (s *tcpSet) wrap(socket *sys.TCP, err error) (Stream, error) {
	if socket == nil {
		return nil, err
	}
	return &tcpStream{TCP: socket, set: s}, nil
}

func (s *tcpSet) Bind(local netip.AddrPort) (Stream, error) {
	return s.wrap(sys.BindTCP(local, false, s.timeout))
}

func (s *tcpSet) Dialer(local netip.Addr) (Stream, error) {
	return s.wrap(sys.BindTCP(netip.AddrPortFrom(local, 0), true, s.timeout))
}

func (s *tcpSet) Poll() bool {
	ready := s.set.Ready()
	for _, fd := range ready {
		s.mu.Lock()
		handle := s.handlers[fd]
		s.mu.Unlock()
		if handle != nil {
			handle()
		}
	}
	return len(ready) > 0
}

func (s *tcpSet) Watch(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched != on && !s.closed {
		s.watched = on
		s.poller.Mute(s.set.FD(), !on)
	}
}

func (s *tcpSet) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.poller.Remove(s.set.FD())
	s.set.FD().Close()
}

type tcpStream struct {
	*sys.TCP
	set      *tcpSet
	interest Interest
	patience time.Duration // It counts where it is longer than the set's timeout.
}

func (t *tcpStream) Accept() (Stream, error) { return t.set.wrap(t.TCP.Accept()) }

func (t *tcpStream) WaitAtLeast(patience time.Duration) {
	if patience > t.set.timeout {
		t.patience = patience
		t.KeepAlive(patience)
	}
}

func (t *tcpStream) Undelivered() (bool, error) {
	if t.Unacknowledged() == 0 {
		return false, nil
	}
	if t.Silence() < max(t.set.timeout, t.patience) {
		return true, nil
	}
	t.ResetOnClose()
	return true, syscall.ETIMEDOUT
}

func (t *tcpStream) Want(interest Interest, handle func()) error {
	s := t.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if interest != t.interest {
		if err := s.set.Want(t.FD(), t.interest != 0, interest&Readable != 0, interest&Writable != 0); err != nil {
			return err
		}
		t.interest = interest
	}
	s.handlers[t.FD()] = handle
	if interest == 0 {
		delete(s.handlers, t.FD())
	}
	return nil
}

func (t *tcpStream) Close() {
	t.Want(0, nil) // Closing would not do, if a child process has a copy of the descriptor.
	t.FD().Close()
}

// Adopter is the Streams of the host's TCP, reached by a type assertion.
type Adopter interface {
	// Adopt takes over a connection that was accepted outside the set.
	Adopt(*sys.TCP) Stream
}

func (s *tcpSet) Adopt(socket *sys.TCP) Stream {
	stream, _ := s.wrap(socket, nil)
	return stream
}
