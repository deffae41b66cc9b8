// Package tcp gives TCP on a [rawnet.Endpoint], as a [net.Listener] and a [net.Conn]. The TCP
// is gVisor's netstack; the package is a module of its own so that nobody else depends on that.
package tcp

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/weft/weft/rawnet"
)

const (
	nic tcpip.NICID = 1
	// linger bounds how long Close waits for peers to take what closed connections have written.
	linger = 10 * time.Second
)

var errNoHandle = fmt.Errorf("tcp: the handle is nil or zero: %w", syscall.EINVAL)

// Stack is the TCP of one endpoint. It is safe for concurrent use, and must be closed.
type Stack struct {
	stack   *stack.Stack
	link    *link
	closing atomic.Bool
	stopped chan struct{} // closed once the link has ended, and all connections with it

	mu        sync.Mutex
	finishing []tcpip.Endpoint // closed, and their peers may lack some of what was written
}

// New starts TCP on an endpoint, which stays the caller's, and goes on serving UDP.
func New(e *rawnet.Endpoint) (*Stack, error) {
	conn, err := e.ListenIP(uint8(tcp.ProtocolNumber))
	if err != nil {
		return nil, err
	}
	s := &Stack{link: newLink(conn, e.MTU()), stopped: make(chan struct{}), stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
		HandleLocal:        true,
	})}
	if err := s.configure(e.Config()); err != nil {
		conn.Close()
		s.stack.Destroy()
		return nil, fmt.Errorf("tcp: start the stack: %w", translate(err.String()))
	}
	go func() {
		defer close(s.stopped)
		s.link.receive()
		s.closing.Store(true)
		s.stack.Destroy()
	}()
	return s, nil
}

func (s *Stack) configure(config rawnet.Config) tcpip.Error {
	for _, option := range []tcpip.SettableTransportProtocolOption{new(tcpip.TCPSACKEnabled(true)), new(tcpip.TCPModerateReceiveBufferOption(true))} {
		if err := s.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option); err != nil {
			return err
		}
	}
	if err := s.stack.CreateNIC(nic, s.link); err != nil {
		return err
	}
	for _, p := range config.Addrs {
		own := tcpip.AddressWithPrefix{Address: tcpip.AddrFromSlice(p.Addr().AsSlice()), PrefixLen: p.Bits()}
		if err := s.stack.AddProtocolAddress(nic, tcpip.ProtocolAddress{Protocol: protocolOf(p.Addr()), AddressWithPrefix: own}, stack.AddressProperties{}); err != nil {
			return err
		}
		s.stack.AddRoute(tcpip.Route{Destination: own.Subnet(), NIC: nic})
	}
	for _, g := range config.Gateways { // the endpoint finds the next hop
		if g.Is4() {
			s.stack.AddRoute(tcpip.Route{Destination: header.IPv4EmptySubnet, NIC: nic})
		} else {
			s.stack.AddRoute(tcpip.Route{Destination: header.IPv6EmptySubnet, NIC: nic})
		}
	}
	return nil
}

func protocolOf(addr netip.Addr) tcpip.NetworkProtocolNumber {
	if addr.Unmap().Is4() {
		return ipv4.ProtocolNumber
	}
	return ipv6.ProtocolNumber
}

func fullAddress(a netip.AddrPort) tcpip.FullAddress {
	full := tcpip.FullAddress{NIC: nic, Port: a.Port()}
	if addr := a.Addr().Unmap(); addr.IsValid() && !addr.IsUnspecified() {
		full.Addr = tcpip.AddrFromSlice(addr.AsSlice())
	}
	return full
}

func (s *Stack) made() bool { return s != nil && s.stack != nil }

// Close resets the connections that are open, and closes the listeners. It first waits up to
// 10 seconds for peers to take what was written to closed connections: call it before the
// program exits.
func (s *Stack) Close() error {
	if !s.made() {
		return errNoHandle
	}
	if s.closing.Swap(true) {
		<-s.stopped
		return net.ErrClosed
	}
	var err error
	for start := time.Now(); err == nil && !s.finished(); time.Sleep(time.Millisecond) {
		if time.Since(start) > linger {
			why := fmt.Sprintf("a peer has not taken the last data in %v", linger)
			err = &net.OpError{Op: "close", Net: "tcp", Err: os.NewSyscallError(why, syscall.ETIMEDOUT)} // which keeps its Timeout
		}
	}
	// The others end without a word, since a reset would cost their peers what is still unread.
	for _, e := range s.stack.RegisteredEndpoints() {
		if c, ok := e.(*tcp.Endpoint); ok && !isDelivered(c) {
			c.Abort()
		}
	}
	s.link.conn.Close()
	<-s.stopped
	return err
}

// isDelivered reports whether a connection has nothing more to give its peer.
func isDelivered(e tcpip.Endpoint) bool {
	return slices.Contains([]tcp.EndpointState{tcp.StateFinWait2, tcp.StateTimeWait, tcp.StateClose, tcp.StateError}, tcp.EndpointState(e.State()))
}

func (s *Stack) finish(e tcpip.Endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.finishing) == cap(s.finishing) {
		s.finishing = slices.DeleteFunc(s.finishing, isDelivered)
	}
	s.finishing = append(s.finishing, e)
}

func (s *Stack) finished() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finishing = slices.DeleteFunc(s.finishing, isDelivered)
	return len(s.finishing) == 0
}
