package tcp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"
)

// keepAlive is the silence after which a peer is probed, and the pause between probes, as in package net.
const keepAlive = 15 * time.Second

// Dial connects to a peer. The context covers set-up alone; without a deadline, a silent peer
// takes two minutes. The connection also has the method CloseWrite.
func (s *Stack) Dial(ctx context.Context, remote netip.AddrPort) (net.Conn, error) {
	if !s.made() {
		return nil, errNoHandle
	}
	end, err := s.newSocket(protocolOf(remote.Addr()))
	if err == nil {
		if err = end.connect(ctx, remote); err == nil {
			return newConn(end, fullAddress(remote)), nil
		}
		end.Close()
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(remote), Err: err}
}

// socket is an endpoint of netstack's.
type socket struct {
	tcpip.Endpoint
	events *waiter.Queue
	stack  *Stack
}

func (s *Stack) newSocket(protocol tcpip.NetworkProtocolNumber) (socket, error) {
	if s.closing.Load() {
		return socket{}, net.ErrClosed
	}
	events := new(waiter.Queue)
	end, err := s.stack.NewEndpoint(tcp.ProtocolNumber, protocol, events)
	return socket{end, events, s}, asError(err)
}

func (s socket) connect(ctx context.Context, remote netip.AddrPort) error {
	if addr := remote.Addr(); !addr.IsValid() || addr.IsUnspecified() || remote.Port() == 0 {
		return syscall.EINVAL
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	entry, ready := waiter.NewChannelEntry(waiter.WritableEvents | waiter.EventErr | waiter.EventHUp)
	s.events.EventRegister(&entry)
	defer s.events.EventUnregister(&entry)
	if err := s.Connect(fullAddress(remote)); !is[*tcpip.ErrConnectStarted](err) {
		return asError(err)
	}
	select {
	case <-ready:
		return asError(s.LastError())
	case <-s.stack.stopped:
		return net.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s socket) localAddr() *net.TCPAddr {
	local, _ := s.GetLocalAddress()
	return tcpAddr(local)
}

func tcpAddr(a tcpip.FullAddress) *net.TCPAddr {
	return &net.TCPAddr{IP: a.Addr.AsSlice(), Port: int(a.Port)}
}

// conn gives gonet's connection the errors of package net, and addresses that outlast a reset.
type conn struct {
	*gonet.TCPConn
	end           socket
	local, remote *net.TCPAddr
	writing       sync.Mutex // keeps a write in one piece
	closed        atomic.Bool
}

func newConn(s socket, remote tcpip.FullAddress) *conn {
	s.SetSockOpt(new(tcpip.KeepaliveIdleOption(keepAlive)))
	s.SetSockOpt(new(tcpip.KeepaliveIntervalOption(keepAlive)))
	s.SocketOptions().SetKeepAlive(true)
	return &conn{TCPConn: gonet.NewTCPConn(s.events, s.Endpoint), end: s, local: s.localAddr(), remote: tcpAddr(remote)}
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 && !c.closed.Load() {
		return 0, nil
	}
	n, err := c.TCPConn.Read(p)
	return n, c.explain("read", err)
}

func (c *conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	n, err := c.TCPConn.Write(p)
	return n, c.explain("write", err)
}

func (c *conn) CloseWrite() error { return c.ifOpen("close", c.TCPConn.CloseWrite()) }

func (c *conn) SetDeadline(t time.Time) error { return c.ifOpen("set", c.TCPConn.SetDeadline(t)) }

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.ifOpen("set", c.TCPConn.SetReadDeadline(t))
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.ifOpen("set", c.TCPConn.SetWriteDeadline(t))
}

// ifOpen is explain for the calls that gonet lets succeed after Close.
func (c *conn) ifOpen(op string, err error) error {
	if c.closed.Load() {
		err = net.ErrClosed
	}
	return c.explain(op, err)
}

func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return c.explain("close", net.ErrClosed)
	}
	c.end.stack.finish(c.end.Endpoint)
	c.TCPConn.SetDeadline(time.Now()) // which wakes a write that waits for room
	return c.TCPConn.Close()
}

func (c *conn) explain(op string, err error) error {
	switch inner, ok := errors.AsType[*net.OpError](err); {
	case err == nil:
		return nil
	case c.closed.Load() || c.end.stack.closing.Load():
		err = net.ErrClosed
	case !ok:
		return err // io.EOF
	case inner.Timeout():
		err = os.ErrDeadlineExceeded
	default:
		err = translate(inner.Err.Error())
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}
