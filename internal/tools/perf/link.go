package perf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

var errPeerGone = errors.New("the peer left before the test ended: it was stopped, or its own output says why")

// channel is a TCP connection, or with -R a cmChannel.
type channel interface {
	io.ReadWriteCloser
	SetWriteDeadline(time.Time) error
	RemoteAddr() net.Addr
}

// chunkSize holds the longest message.
const chunkSize = maxThreads * noteSize

// link is the connection between the ends. It is always being read, so that
// the peer's death is noticed in the middle of a timed loop.
type link struct {
	ctx     context.Context
	conn    channel
	timeout time.Duration // of each read and write

	chunks chan []byte // closed when the stream ends
	unread []byte
	gone   chan struct{} // closed when the stream ends
	closed chan struct{} // closed by close
}

func newLink(ctx context.Context, conn channel) *link {
	l := &link{
		ctx: ctx, conn: conn, timeout: helloTimeout,
		chunks: make(chan []byte, 16), gone: make(chan struct{}), closed: make(chan struct{}),
	}
	go l.pump()
	return l
}

func (l *link) pump() {
	defer close(l.gone)
	defer close(l.chunks)
	chunk := make([]byte, chunkSize)
	for {
		n, err := l.conn.Read(chunk)
		if n > 0 {
			select {
			case l.chunks <- bytes.Clone(chunk[:n]):
			case <-l.closed:
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// pending reports whether the peer has sent something that is not yet read.
func (l *link) pending() bool { return len(l.unread) > 0 || len(l.chunks) > 0 }

func (l *link) read(n int) ([]byte, error) { return l.readUnless(l.ctx, n) }

// readAtLeast reads a message that came in one piece, and after which the peer waits.
func (l *link) readAtLeast(n int) ([]byte, error) {
	msg, err := l.read(n)
	if err != nil {
		return nil, err
	}
	msg = append(msg, l.unread...)
	l.unread = nil
	return msg, nil
}

// readUnless gives up when ctx ends, as it must if the link's does.
func (l *link) readUnless(ctx context.Context, n int) ([]byte, error) {
	timer := time.NewTimer(l.timeout)
	defer timer.Stop()
	for len(l.unread) < n {
		select {
		case chunk, ok := <-l.chunks:
			if !ok {
				return nil, errPeerGone
			}
			l.unread = append(l.unread, chunk...)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-timer.C:
			return nil, fmt.Errorf("the peer at %v said nothing for %v: check that it runs the same test, and is not suspended", l.conn.RemoteAddr(), l.timeout)
		}
	}
	msg := l.unread[:n:n]
	l.unread = l.unread[n:]
	return msg, nil
}

// write needs no cancelling: the ends take turns, so a message always finds room
// in the socket.
func (l *link) write(msg []byte) error {
	if err := l.conn.SetWriteDeadline(time.Now().Add(helloTimeout)); err != nil {
		return errPeerGone
	}
	if _, err := l.conn.Write(msg); err != nil {
		return errPeerGone
	}
	return nil
}

func (l *link) close() {
	close(l.closed)
	l.conn.Close()
	<-l.gone
}
