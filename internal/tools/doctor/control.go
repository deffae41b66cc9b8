package doctor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"
)

// control is a connection of the protocol.
type control struct {
	conn          net.Conn
	lines         *bufio.Reader
	local, remote netip.AddrPort
	wait          time.Duration // of the current round
	stop          func() bool
}

// newControl takes over a TCP connection, and closes it when ctx ends.
func newControl(ctx context.Context, conn net.Conn) *control {
	plain := func(a net.Addr) netip.AddrPort {
		addr := a.(*net.TCPAddr).AddrPort()
		return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
	}
	return &control{
		conn: conn, lines: bufio.NewReaderSize(conn, maxLine), local: plain(conn.LocalAddr()), remote: plain(conn.RemoteAddr()),
		stop: context.AfterFunc(ctx, func() { conn.Close() }),
	}
}

func (c *control) close() {
	c.stop()
	c.conn.Close()
}

func (c *control) writeLine(line []byte) error {
	c.conn.SetWriteDeadline(time.Now().Add(lineTime))
	_, err := c.conn.Write(append(line, '\n'))
	return err
}

func (c *control) readLine() ([]byte, error) {
	c.conn.SetReadDeadline(time.Now().Add(lineTime + c.wait))
	line, err := c.lines.ReadSlice('\n')
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the peer did not answer in %v", lineTime+c.wait)
	case err == bufio.ErrBufferFull:
		err = fmt.Errorf("the peer sent a line of more than %d bytes", maxLine)
	case err == io.EOF:
		err = fmt.Errorf("the peer hung up: %w", err)
	}
	return line, err
}

func (c *control) write(m message) error {
	line, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return c.writeLine(line)
}

func (c *control) read(m message) error {
	line, err := c.readLine()
	if err != nil {
		return err
	}
	return parse(line, m)
}

// swap sends this end's message, and reads the peer's.
func (c *control) swap(mine, theirs message) error {
	if err := c.write(mine); err != nil {
		return err
	}
	return c.read(theirs)
}

func (c *control) greet() error {
	if err := c.writeLine(fmt.Append(nil, magic, version)); err != nil {
		return err
	}
	line, err := c.readLine()
	if err != nil {
		return err
	}
	return parseGreeting(line)
}
