package perftest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
)

var ErrPeerGone = errors.New("the peer left before the test ended: it was stopped, or its own output says why")

// Channel is a TCP connection, or with -R an RC connection.
type Channel interface {
	io.ReadWriteCloser
	SetWriteDeadline(time.Time) error
	RemoteAddr() net.Addr
}

// ChunkSize holds the longest message.
const ChunkSize = spec.MaxThreads * noteSize

// control is the connection between the ends.
//
// The flow: pump reads the channel all the time, so that the peer's death is noticed in the
// middle of a timed loop. It hands what it reads to the readers through chunks.
//
// The invariants: one goroutine reads at a time, and owns unread. When the stream ends,
// chunks is closed, and then Gone.
type control struct {
	Ctx     context.Context
	Channel Channel
	Timeout time.Duration // It bounds each read.

	chunks chan []byte
	unread []byte
	Gone   chan struct{}
	closed chan struct{} // Close closes it.
}

func (c *control) pump() {
	defer close(c.Gone)
	defer close(c.chunks)
	chunk := make([]byte, ChunkSize)
	for {
		n, err := c.Channel.Read(chunk)
		if n > 0 {
			select {
			case c.chunks <- bytes.Clone(chunk[:n]):
			case <-c.closed:
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// Pending reports whether the peer has sent something that is not yet read.
func (c *control) Pending() bool { return len(c.unread) > 0 || len(c.chunks) > 0 }

func (c *control) read(n int) ([]byte, error) { return c.readUnless(c.Ctx, n) }

// readAtLeast reads a message that came in one piece, and after which the peer waits.
func (c *control) readAtLeast(n int) ([]byte, error) {
	msg, err := c.read(n)
	if err != nil {
		return nil, err
	}
	msg = append(msg, c.unread...)
	c.unread = nil
	return msg, nil
}

// readUnless gives up when ctx ends, as it must if c.Ctx does.
func (c *control) readUnless(ctx context.Context, n int) ([]byte, error) {
	timer := time.NewTimer(c.Timeout)
	defer timer.Stop()
	for len(c.unread) < n {
		select {
		case chunk, ok := <-c.chunks:
			if !ok {
				return nil, ErrPeerGone
			}
			c.unread = append(c.unread, chunk...)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-timer.C:
			return nil, fmt.Errorf("the peer at %v said nothing for %v: check that it runs the same test, and is not suspended", c.Channel.RemoteAddr(), c.Timeout)
		}
	}
	msg := c.unread[:n:n]
	c.unread = c.unread[n:]
	return msg, nil
}

// write needs no cancelling: the ends take turns, so a message always finds room
// in the socket.
func (c *control) write(msg []byte) error {
	if err := c.Channel.SetWriteDeadline(time.Now().Add(HelloTimeout)); err != nil {
		return ErrPeerGone
	}
	if _, err := c.Channel.Write(msg); err != nil {
		return ErrPeerGone
	}
	return nil
}

// Close closes the channel, and waits for pump to end.
func (c *control) Close() {
	close(c.closed)
	c.Channel.Close()
	<-c.Gone
}
