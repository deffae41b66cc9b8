// Package likenet checks that errors, deadlines and Close behave as those of package net. The
// same checks run on Go's TCP and UDP.
package likenet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

// Streams is a way to make connections.
type Streams struct {
	Listen func(address string) (net.Listener, error)
	Dial   func(ctx context.Context, address string) (net.Conn, error)
	// Address is where to listen, with the port 0.
	Address string
}

// moment lets a call block.
const moment = 30 * time.Millisecond

func expect(t *testing.T, what string, err, class error) {
	t.Helper()
	timeout := class == os.ErrDeadlineExceeded || class == context.DeadlineExceeded
	op, ok := err.(*net.OpError)
	switch {
	case !ok || !errors.Is(err, class):
		t.Errorf("%s gives %v (%T), want a *net.OpError that matches %v", what, err, err, class)
	case op.Timeout() != timeout || os.IsTimeout(err) != timeout:
		t.Errorf("%s gives %v, whose Timeout is %v", what, err, op.Timeout())
	case errors.Is(err, net.ErrClosed) != (class == net.ErrClosed):
		t.Errorf("%s gives %v, which must not match net.ErrClosed", what, err)
	}
}

// interrupts checks that end makes two blocked calls fail.
func interrupts(t *testing.T, what string, class error, end func(), call func() error) {
	t.Helper()
	errs := make(chan error, 2)
	for range cap(errs) {
		go func() { errs <- call() }()
	}
	time.Sleep(moment)
	end()
	for range cap(errs) {
		select {
		case err := <-errs:
			expect(t, what, err, class)
		case <-time.After(20 * time.Second):
			t.Fatalf("%s stays blocked", what)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check runs the checks of listeners and their connections.
func (s Streams) Check(t *testing.T) {
	l := must(s.Listen(s.Address))
	defer l.Close()
	address := l.Addr().String()
	connect := func() (client, server net.Conn) {
		client = must(s.Dial(t.Context(), address))
		server = must(l.Accept())
		t.Cleanup(func() { server.Close(); client.Close() })
		return client, server
	}
	expect(t, "a second Listen", errorOf(s.Listen(address)), syscall.EADDRINUSE)
	late, cancel := context.WithDeadline(t.Context(), time.Now().Add(-time.Second))
	defer cancel()
	expect(t, "a late Dial", errorOf(s.Dial(late, address)), context.DeadlineExceeded)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expect(t, "a cancelled Dial", errorOf(s.Dial(cancelled, address)), context.Canceled)

	client, _ := connect()
	checkBlocked(t, client)
	client, server := connect()
	checkHalfClosed(t, client, server)
	client, server = connect()
	checkBesideWriteTo(t, client, server)

	accept := func() error { return errorOf(l.Accept()) }
	timed := l.(interface{ SetDeadline(time.Time) error })
	interrupts(t, "Accept", os.ErrDeadlineExceeded, func() { timed.SetDeadline(time.Now().Add(moment)) }, accept)
	timed.SetDeadline(time.Time{})
	interrupts(t, "Accept", net.ErrClosed, func() { l.Close() }, accept)
	expect(t, "a listener's second Close", l.Close(), net.ErrClosed)
	if err := timed.SetDeadline(time.Time{}); !errors.Is(err, net.ErrClosed) { // Go's is no *net.OpError
		t.Errorf("a closed listener's SetDeadline gives %v", err)
	}
	expect(t, "a Dial to a closed port", errorOf(s.Dial(t.Context(), address)), syscall.ECONNREFUSED)
}

func checkBlocked(t *testing.T, c net.Conn) {
	block := make([]byte, 1<<20)
	read := func() error { return errorOf(c.Read(make([]byte, 1))) }
	fill := func(write func() error) func() error {
		return func() (err error) {
			for i := 0; i < 1000 && err == nil; i++ {
				err = write()
			}
			return err
		}
	}
	write := fill(func() error { return errorOf(c.Write(block)) })
	readFrom := fill(func() error { return errorOf(io.Copy(c, io.LimitReader(bytes.NewReader(block), 1<<20))) })
	for what, call := range map[string]func() error{"Read": read, "Write": write, "ReadFrom": readFrom} {
		interrupts(t, what, os.ErrDeadlineExceeded, func() { c.SetDeadline(time.Now().Add(moment)) }, call)
		c.SetDeadline(time.Time{})
	}
	interrupts(t, "Read", net.ErrClosed, func() {
		interrupts(t, "Write", net.ErrClosed, func() { c.Close() }, write)
	}, read)
	expect(t, "a second Close", c.Close(), net.ErrClosed)
	expect(t, "SetDeadline after Close", c.SetDeadline(time.Time{}), net.ErrClosed)
	expect(t, "SetReadDeadline after Close", c.SetReadDeadline(time.Time{}), net.ErrClosed)
	expect(t, "SetWriteDeadline after Close", c.SetWriteDeadline(time.Time{}), net.ErrClosed)
	expect(t, "CloseWrite after Close", closeWrite(c), net.ErrClosed)
}

func closeWrite(c net.Conn) error { return c.(interface{ CloseWrite() error }).CloseWrite() }

func checkHalfClosed(t *testing.T, client, server net.Conn) {
	if err := closeWrite(client); err != nil {
		t.Errorf("CloseWrite gives %v", err)
	}
	expect(t, "Write after CloseWrite", errorOf(client.Write([]byte{1})), syscall.EPIPE)
	if _, err := server.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("Read at the end gives %v", err)
	}
}

// checkBesideWriteTo reads while a copy is stuck in its writer.
func checkBesideWriteTo(t *testing.T, client, server net.Conn) {
	r, w := io.Pipe()
	defer r.Close()
	go io.Copy(w, client)
	must(server.Write([]byte("ab")))
	must(r.Read(make([]byte, 1)))
	read := func() error { return errorOf(client.Read(make([]byte, 1))) }
	interrupts(t, "Read beside WriteTo", os.ErrDeadlineExceeded, func() { client.SetReadDeadline(time.Now()) }, read)
	client.SetReadDeadline(time.Time{})
	interrupts(t, "Read beside WriteTo", net.ErrClosed, func() { client.Close() }, read)
}

// CheckPackets runs the checks of a datagram socket. listen takes an address with the port 0,
// and peer is another host's.
func CheckPackets(t *testing.T, listen func(address string) (net.PacketConn, error), address string, peer net.Addr) {
	c := must(listen(address))
	defer c.Close()
	expect(t, "a second Listen", errorOf(listen(c.LocalAddr().String())), syscall.EADDRINUSE)
	read := func() error {
		_, _, err := c.ReadFrom(make([]byte, 1))
		return err
	}
	write := func(size int) error { return errorOf(c.WriteTo(make([]byte, size), peer)) }
	expect(t, "too long a datagram", write(1<<16), syscall.EMSGSIZE)
	expect(t, "an address of another type", errorOf(c.WriteTo(nil, &net.TCPAddr{})), syscall.EINVAL)
	interrupts(t, "ReadFrom", os.ErrDeadlineExceeded, func() { c.SetDeadline(time.Now().Add(moment)) }, read)
	c.SetWriteDeadline(time.Now().Add(-time.Second))
	expect(t, "a late WriteTo", write(1), os.ErrDeadlineExceeded)
	c.SetDeadline(time.Time{})
	interrupts(t, "ReadFrom", net.ErrClosed, func() { c.Close() }, read)
	expect(t, "WriteTo after Close", write(1), net.ErrClosed)
	expect(t, "SetDeadline after Close", c.SetDeadline(time.Time{}), net.ErrClosed)
	expect(t, "a second Close", c.Close(), net.ErrClosed)
}
