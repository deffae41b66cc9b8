package link

import (
	"net/netip"
	"time"
)

// StreamNetwork opens a set of streams. While the set is watched, it calls ready, from any
// goroutine, when Poll has something to do. ready must not block, or call the set.
type StreamNetwork func(ready func()) (Streams, error)

// Streams is one device's TCP sockets. A new set is watched.
type Streams interface {
	// Bind makes a socket with a local address and a port, or with port 0 a free one.
	Bind(local netip.AddrPort) (Stream, error)
	// Dialer makes a socket that gets its port when it connects.
	Dialer(local netip.Addr) (Stream, error)
	// Poll calls, with none of the set's locks held, the handlers of a bounded number of
	// the streams that are ready, and reports whether there were any. A stream stays ready
	// until it is served, and takes its turn. Only one goroutine at a time may poll.
	Poll() bool
	// Watch says whether to call ready. After Watch(true) the caller must Poll once more.
	Watch(bool)
	// Close comes after that of all its streams, but for those that want nothing.
	Close()
}

// Interest is what a stream's owner waits for.
type Interest uint8

// The interests. A stream that has failed, or whose peer has reset it, is ready for both.
const (
	Readable Interest = 1 << iota // A stream that has ended, or has a connection to accept, is readable too.
	Writable                      // A stream becomes writable when it has connected.
)

// Stream is a TCP socket that never blocks. Its owner makes one call at a time, and none
// after Close. Errors match the errnos that Linux gives.
type Stream interface {
	// Want sets what makes the stream ready, and what Poll then calls. A call may be
	// spurious, or late.
	Want(Interest, func()) error

	Listen() error
	// Accept returns nil if no connection waits.
	Accept() (Stream, error)
	// Connect starts to connect. Until that has ended, Write takes nothing.
	Connect(remote netip.AddrPort) error
	Addrs() (local, remote netip.AddrPort)

	// Read gives 0 if nothing has come, and io.EOF at the end. What came before a reset is
	// still read. Write gives 0 if the socket is full.
	Read([]byte) (int, error)
	Write([]byte) (int, error)
	// Undelivered reports whether the peer's host lacks bytes that were written. It fails if
	// that host has been silent for too long, and Close then discards them. The owner must
	// ask now and then, until there are none.
	Undelivered() (bool, error)
	// WaitAtLeast raises the time for which the peer's host may be silent.
	WaitAtLeast(time.Duration)
	// MSS returns the most that a segment now carries.
	MSS() int
	SetTrafficClass(uint8)

	// CloseWrite ends the stream for the peer, after what has been written.
	CloseWrite()
	// Close does so too, but resets the connection if bytes are unread or come later.
	Close()
}
