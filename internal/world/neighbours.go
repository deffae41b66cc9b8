package world

import (
	"context"
	"errors"
	"net/netip"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
)

// Neighbours is the other processes of a host, which meet at the names of abstract sockets, and
// what its kernel does for them.
type Neighbours interface {
	// Listen holds a name. It gives sys.NoFD, and no error, if nobody could come.
	Listen(name string) (sys.FD, error)
	Dial(name string) (sys.FD, error)
	// DialOwner connects to the process that has a key of RoCE's port on an address.
	DialOwner(local netip.Addr, key portshare.Key) (sys.FD, error)
	// Names returns what follows the prefix in each name that is held.
	Names(prefix string) []string
	NewWatcher() (Watcher, error)
	// Knock sends a datagram, and reports whether ICMP says that its port is closed.
	Knock(ctx context.Context, from netip.Addr, to netip.AddrPort, build func(port uint16) []byte) bool
	// Linger gives a closing device a while for its peers to hear of it, or until quiet is closed.
	Linger(quiet <-chan struct{})
}

// Watcher serves sockets on a goroutine of its own. Its methods are those of sys.Poller.
type Watcher interface {
	Add(socket sys.FD, serve func()) error
	Mute(socket sys.FD, on bool)
	Remove(sys.FD)
	// Close waits for a socket that is being served.
	Close()
}

// ErrAlone is what dialling gives on a host that has no other process.
var ErrAlone = errors.New("the host has no other process")

// Alone is the Neighbours of a device that has its host to itself. It does not linger, since
// closing is also how such a host crashes.
type Alone struct{}

func (Alone) Listen(string) (sys.FD, error)                       { return sys.NoFD, nil }
func (Alone) Dial(string) (sys.FD, error)                         { return sys.NoFD, ErrAlone }
func (Alone) DialOwner(netip.Addr, portshare.Key) (sys.FD, error) { return sys.NoFD, ErrAlone }
func (Alone) Names(string) []string                               { return nil }
func (Alone) NewWatcher() (Watcher, error)                        { return noSockets{}, nil }
func (Alone) Linger(<-chan struct{})                              {}

func (Alone) Knock(context.Context, netip.Addr, netip.AddrPort, func(uint16) []byte) bool {
	return false
}

type noSockets struct{}

func (noSockets) Add(sys.FD, func()) error { return nil }
func (noSockets) Mute(sys.FD, bool)        {}
func (noSockets) Remove(sys.FD)            {}
func (noSockets) Close()                   {}
