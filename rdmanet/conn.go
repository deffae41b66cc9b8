package rdmanet

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

const (
	network = "rdma"
	// linger bounds how long Close waits for the peer's device to take what was written.
	linger = 10 * time.Second
	// idleTime is how long a connection is silent before it asks whether its peer lives.
	idleTime = 15 * time.Second
)

var (
	errNoHandle = fmt.Errorf("rdmanet: the handle is nil or zero: %w", syscall.EINVAL)
	errNotTaken = fmt.Errorf("the peer has not taken the last data in %v: %w", linger, syscall.ETIMEDOUT)
)

// Conn is a [net.Conn]. Its errors are those of package net: a [*net.OpError] that matches
// [net.ErrClosed], os.ErrDeadlineExceeded, syscall.EPIPE, syscall.ECONNRESET, or for a
// peer that breaks the protocol syscall.EPROTO.
//
// It must be closed: unlike a socket's, its unsent data does not outlive the process.
type Conn struct {
	link          *cm.Conn
	cq            *verbs.CQ
	ended         <-chan struct{}
	local, remote *net.TCPAddr
	path          verbs.Path
	order         byteOrder // the peer's

	reading, writing sync.Mutex // let in one caller each, and come before mu

	mu  sync.Mutex
	in  receiver
	out sender
	waiting
	readBy, writeBy deadline
	idle            *time.Timer
	err             error // why it has failed
	peerClosed      bool
	closed          bool
	holders         int // Close, and a reader that is using the ring; the last releases the link
}

func (c *Conn) made() bool { return c != nil && c.link != nil }

func (c *Conn) opError(op string, err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: err}
}

// LocalAddr returns this end's address, as a [*net.TCPAddr].
func (c *Conn) LocalAddr() net.Addr {
	if !c.made() {
		return nil
	}
	return c.local
}

// RemoteAddr returns the peer's address, as a [*net.TCPAddr].
func (c *Conn) RemoteAddr() net.Addr {
	if !c.made() {
		return nil
	}
	return c.remote
}

// Path returns the way that this end's data takes.
func (c *Conn) Path() verbs.Path {
	if !c.made() {
		return ""
	}
	return c.out.qp.Path() // it may have left shared memory for the wire
}

// CloseWrite ends this end's half: the peer reads what was written, and then [io.EOF].
func (c *Conn) CloseWrite() error {
	if !c.made() {
		return errNoHandle
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.opError("close", net.ErrClosed)
	}
	if c.out.shut || c.peerClosed {
		return nil
	}
	c.out.shut = true
	c.interrupt()
	c.post(shutdown, verbs.SendWR{}, true) // the queue keeps room for it
	return c.opError("close", c.err)
}

// Close wakes blocked calls, and waits until the peer's device has all that was written,
// for 10 seconds at most. That does not depend on the peer's reading. If the peer stays
// silent, data may be lost, and Close fails.
func (c *Conn) Close() error {
	if !c.made() {
		return errNoHandle
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.opError("close", net.ErrClosed)
	}
	c.closed = true
	c.holders++
	c.interrupt()
	err := c.farewell()
	c.readBy.stop()
	c.writeBy.stop()
	if c.idle != nil {
		c.idle.Stop()
	}
	c.release()
	return c.opError("close", err)
}

func (c *Conn) farewell() error {
	over := func() bool { return c.err != nil || c.peerClosed }
	if over() {
		return nil
	}
	var by deadline
	began := time.Now()
	by.set(c, began.Add(linger))
	defer by.stop()
	for c.post(disconnect, verbs.SendWR{}, true); !over() && c.out.completed != c.out.posted; c.wait() {
		if by.passed {
			return errNotTaken
		}
	}
	switch {
	case c.peerClosed:
	case c.err != nil && time.Since(began) > ackTimeout:
		return c.err // the retries ran out; a prompt failure is a peer that has left by itself
	case c.err == nil && c.out.iwarp:
		return c.drain(began.Add(linger))
	}
	return nil
}

// drain waits for the peer to end its half of the TCP connection. On iWARP, what is complete
// may still be in this host's socket, and once the process is gone the peer's next grant
// would reset that. It unlocks mu meanwhile.
func (c *Conn) drain(by time.Time) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	ctx, cancel := context.WithDeadline(context.Background(), by)
	defer cancel()
	if c.link.Disconnect(ctx); !time.Now().Before(by) { // the device may give up at the same time
		return errNotTaken
	}
	return nil
}

// release ends a hold. It may unlock mu for a while.
func (c *Conn) release() {
	if c.holders--; c.holders == 0 && c.closed {
		c.mu.Unlock()
		defer c.mu.Lock()
		c.link.Close()
	}
}

// fail ends the connection. What has arrived can still be read.
func (c *Conn) fail(err error) {
	if c.err == nil {
		c.err = err
		c.interrupt()
		c.link.Disconnect(expired) // which tells the peer, and does not wait
	}
}

// lose is fail for an error of the device's.
func (c *Conn) lose(cause error) {
	if c.err != nil {
		return
	}
	if ended := c.link.Err(); ended != nil {
		cause = ended
	}
	c.fail(fmt.Errorf("%w (%v)", syscall.ECONNRESET, cause))
}

// keepAlive sends an empty write after a silence. If the peer is gone, that fails.
func (c *Conn) keepAlive() {
	seen := c.out.posted
	c.idle = time.AfterFunc(idleTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.catchUp(); c.closed || c.err != nil || c.peerClosed {
			return
		}
		if seen == c.out.posted && c.out.room() > controlRoom {
			c.submit(true, verbs.SendWR{Op: verbs.OpWrite, Remote: c.in.table})
		}
		seen = c.out.posted
		c.idle.Reset(idleTime)
	})
}
