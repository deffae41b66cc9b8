package iwarp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
)

const (
	// maxSilent is how many clients a listener holds that have not made their request. A
	// further one pushes out the oldest, so they delay nobody.
	maxSilent = 256
	// decisionTime is how long a program has to accept or reject.
	decisionTime = time.Minute
	// acceptPause lets descriptors become free, when there are none to accept with.
	acceptPause    = 50 * time.Millisecond
	acceptsPerTurn = 16
)

// Request describes a client.
type Request struct {
	Local, Remote netip.AddrPort
	Private       []byte
	Offer         provider.CMOffer
}

// Listener takes the requests that come to some streams. Its fields and methods need
// Config.Setups.
type Listener struct {
	Host    *Host
	Backlog int
	// Requested must set the Setup's Notify.
	Requested func(*Setup, Request)

	streams   map[link.Stream]struct{}
	silent    []*Setup // The oldest comes first.
	undecided int
	full      bool // Further clients wait in the kernel.
}

// Serve listens on a bound stream, until Stop.
func (l *Listener) Serve(stream link.Stream) error {
	if err := stream.Listen(); err != nil {
		return err
	}
	if l.streams == nil {
		l.streams = map[link.Stream]struct{}{}
	}
	l.streams[stream] = struct{}{}
	return l.watch(stream)
}

// Stop forgets a stream, which the caller then closes.
func (l *Listener) Stop(stream link.Stream) { delete(l.streams, stream) }

// Close drops the clients that have made no request.
func (l *Listener) Close() {
	for len(l.silent) > 0 {
		l.silent[0].Close()
	}
}

func (l *Listener) watch(stream link.Stream) error {
	if l.full {
		return stream.Want(0, nil)
	}
	return stream.Want(link.Readable, func() { l.locked(stream, l.accept) })
}

func (l *Listener) locked(stream link.Stream, step func(link.Stream)) {
	l.Host.Setups.Lock()
	defer l.Host.Setups.Unlock()
	if _, ok := l.streams[stream]; ok {
		step(stream)
	}
}

func (l *Listener) accept(stream link.Stream) {
	for i := 0; i < acceptsPerTurn && !l.full; i++ {
		client, err := stream.Accept()
		if err != nil && l.Shed() {
			continue
		} else if err != nil {
			stream.Want(0, nil)
			l.Host.Clock.AfterFunc(acceptPause, func() { l.locked(stream, func(link.Stream) { l.watch(stream) }) })
		}
		if client == nil {
			return
		}
		l.Take(client)
	}
}

// Full reports whether further clients should wait in the kernel.
func (l *Listener) Full() bool { return l.full }

// Shed frees the descriptor of a client that has made no request, and reports whether there was one.
func (l *Listener) Shed() bool {
	if len(l.silent) == 0 {
		return false
	}
	l.silent[0].drop("its descriptor was needed")
	return true
}

// Take awaits the request of a client that has been accepted.
func (l *Listener) Take(client link.Stream) {
	if len(l.silent) == maxSilent {
		l.silent[0].drop("too many clients were silent")
	}
	s := &Setup{host: l.Host, stream: client, listener: l}
	l.silent = append(l.silent, s)
	s.limit(l.Host.patience(), func() {
		if !l.Host.isLocal(client) {
			s.drop("it made no request in time")
		}
	})
	if err := s.await(link.Readable, s.hearRequest); err != nil {
		s.drop(err.Error())
	} else {
		s.hearRequest()
	}
}

// forget stops counting a client. l may be nil.
func (l *Listener) forget(s *Setup) {
	if l != nil && s.offered {
		l.count(-1)
	} else if l != nil {
		l.silent = slices.DeleteFunc(l.silent, func(other *Setup) bool { return other == s })
	}
}

func (l *Listener) count(change int) {
	l.undecided += change
	if l.full != (l.undecided >= l.Backlog) {
		l.full = !l.full
		for stream := range l.streams {
			l.watch(stream) // This fails only if the kernel is out of memory.
		}
	}
}

func (s *Setup) drop(why string) {
	s.host.drop(s.stream, why)
	s.finish().Close()
}

func (s *Setup) hearRequest() {
	if s.offered { // A client says nothing more until it is answered.
		if n, err := s.stream.Read(make([]byte, 1)); n > 0 || err != nil {
			s.fail(errWithdrawn)
		}
		return
	}
	request, err := s.readFrame(false)
	if err != nil {
		s.drop("it sent no MPA request: " + err.Error())
	}
	if err != nil || request == nil {
		return
	}
	s.request = *request
	if err := checkRequest(request); err != nil {
		s.host.drop(s.stream, err.Error())
		s.refuse(nil)
		return
	}
	l := s.listener
	l.forget(s)
	s.offered = true
	l.count(1)
	patience := max(decisionTime, s.host.patience())
	s.limit(patience, func() {
		s.refuse(nil)
		s.Notify(provider.CMEvent{Type: provider.CMFailed, Err: provider.Errorf(provider.ErrDisconnected, "the request was left undecided for %v, and has been rejected", patience)})
	})
	local, remote := s.stream.Addrs()
	l.Requested(s, Request{local, remote, provider.Padded(request.Private, provider.RequestRoom), offer(request)})
}

var errWithdrawn = provider.Errorf(provider.ErrDisconnected, "the peer has withdrawn")

func (s *Setup) undecided() error {
	switch {
	case !s.offered || s.conn != nil:
		return provider.Errorf(provider.ErrState, "the ID has no request to decide on")
	case s.stream == nil:
		return errWithdrawn
	}
	return nil
}

// Accept connects a QP. CMEstablished or CMFailed follows.
func (s *Setup) Accept(qp QP, params provider.CMParams) error {
	if err := s.undecided(); err != nil {
		return err
	}
	reply, t := s.host.accept(&s.request, &params)
	if params.TrafficClass != 0 { // Otherwise the stream keeps the client's.
		s.stream.SetTrafficClass(params.TrafficClass)
	}
	return s.connect(qp, t, func(c *Conn) { c.opening.follow(&reply) })
}

// Reject says no.
func (s *Setup) Reject(private []byte) error {
	err := s.undecided()
	if err == nil {
		s.refuse(private)
	}
	return err
}

func (s *Setup) refuse(private []byte) {
	out := s.host.framed(new(s.host.rejection(&s.request, private)))
	(&lingerer{host: s.host, passive: s.offered, stream: s.finish(), out: out}).start()
}
