//go:build !linux

package sys

import (
	"errors"
	"net/netip"
	"time"
)

// Each name below is described in its Linux file.

type (
	TCP       struct{}
	SocketSet struct{}
)

func BindTCP(netip.AddrPort, bool, time.Duration) (*TCP, error) { return nil, errors.ErrUnsupported }
func NewSocketSet() (*SocketSet, error)                         { return nil, errors.ErrUnsupported }

func (*TCP) Listen() error                         { return errors.ErrUnsupported }
func (*TCP) Accept() (*TCP, error)                 { return nil, errors.ErrUnsupported }
func (*TCP) Connect(netip.AddrPort) error          { return errors.ErrUnsupported }
func (*TCP) Read([]byte) (int, error)              { return 0, errors.ErrUnsupported }
func (*TCP) Write([]byte) (int, error)             { return 0, errors.ErrUnsupported }
func (*TCP) Addrs() (local, remote netip.AddrPort) { return local, remote }
func (*TCP) FD() FD                                { return NoFD }
func (*TCP) MSS() int                              { return 0 }
func (*TCP) SetTrafficClass(uint8)                 {}
func (*TCP) Unacknowledged() int                   { return 0 }
func (*TCP) Silence() time.Duration                { return 0 }
func (*TCP) KeepAlive(time.Duration)               {}
func (*TCP) ResetOnClose()                         {}
func (*TCP) CloseWrite()                           {}

func (*SocketSet) Want(_ FD, _, _, _ bool) error { return errors.ErrUnsupported }
func (*SocketSet) FD() FD                        { return NoFD }
func (*SocketSet) Ready() []FD                   { return nil }

func (*Poller) Mute(FD, bool) {}
