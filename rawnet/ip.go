package rawnet

import (
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/weft/weft/internal/netlike"
	"github.com/weft/weft/internal/wire/ether"
)

// IPConn carries the packets of one IP protocol, for a stack on top, such as rawnet/tcp. The
// Data of a [Message] is a whole packet, with its IP header.
type IPConn struct{ socket }

// ListenIP takes a protocol, other than UDP, ICMP, IGMP and ICMPv6, at all of the endpoint's addresses.
func (e *Endpoint) ListenIP(protocol uint8) (*IPConn, error) {
	if !e.made() {
		return nil, errNoHandle
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	p, err := ether.Protocol(protocol), e.usable()
	if err == nil && (e.ip[p] != nil || p == ether.UDP || p == ether.ICMP || p == ether.IGMP || p == ether.ICMPv6) {
		err = fmt.Errorf("protocol %d is taken: %w", p, syscall.EADDRINUSE)
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: "ip", Err: netlike.Cause(err)}
	}
	c := new(IPConn)
	c.init(e, p, netip.AddrPort{})
	e.ip[p] = c
	return c, nil
}

func (c *IPConn) made() bool { return c != nil && c.e != nil }

// ReadBatch is [UDPConn.ReadBatch]. It gives packets reassembled, and also the ICMP errors
// that quote the protocol.
func (c *IPConn) ReadBatch(messages []Message) (int, error) {
	if !c.made() {
		return 0, errNoHandle
	}
	n, err := c.read(messages)
	return n, c.opError("read", err)
}

// WriteBatch is [UDPConn.WriteBatch]. The packets must fit [Endpoint.MTU], and their headers
// say where they go.
func (c *IPConn) WriteBatch(messages []Message) (int, error) {
	if !c.made() {
		return 0, errNoHandle
	}
	n, err := c.write(messages, true)
	return n, c.opError("write", err)
}

// SetDeadline is [UDPConn.SetDeadline].
func (c *IPConn) SetDeadline(t time.Time) error {
	if !c.made() {
		return errNoHandle
	}
	return c.whileOpen("set", func() error {
		c.readBy.set(&c.socket, t)
		c.writeBy.set(&c.socket, t)
		return nil
	})
}

// Close frees the protocol, and wakes blocked calls.
func (c *IPConn) Close() error {
	if !c.made() {
		return errNoHandle
	}
	return c.whileOpen("close", func() error {
		delete(c.e.ip, c.protocol)
		c.end(net.ErrClosed)
		return nil
	})
}
