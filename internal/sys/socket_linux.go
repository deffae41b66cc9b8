package sys

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// maxFDs is the most descriptors that a message carries.
const maxFDs = 8

// listeningFlags marks a listener in /proc/net/unix.
const listeningFlags = "00010000"

func openUnix(name string, use func(fd int, addr unix.Sockaddr) error) (FD, error) {
	fd, err := newSocket(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
	if err != nil {
		return NoFD, explain("socket", err)
	}
	FD(fd).probeAnonymity()
	if err := use(fd, &unix.SockaddrUnix{Name: "@" + name}); err != nil {
		unix.Close(fd)
		return NoFD, err
	}
	return FD(fd), nil
}

// Listen claims a name in the network namespace, with an abstract Unix socket.
func Listen(name string) (FD, error) {
	return openUnix(name, func(fd int, addr unix.Sockaddr) error {
		err := unix.Bind(fd, addr)
		if err == unix.EINVAL && peersAreAnonymous() {
			return fmt.Errorf("gVisor has abstract Unix sockets only in a sandbox's first network namespace: run Weft there: %w", err)
		}
		if err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
}

// Dial connects to the owner of a name. It does not wait for the owner to accept.
func Dial(name string) (FD, error) {
	fd, err := openUnix(name, unix.Connect)
	if err == nil && peersAreAnonymous() {
		fd.introduce()
	}
	return fd, err
}

// Accept takes a waiting connection, or gives ErrNothing.
func (fd FD) Accept() (FD, error) {
	conn, err := accept(int(fd))
	if err == unix.EAGAIN {
		return NoFD, ErrNothing
	}
	if err == nil && peersAreAnonymous() && !FD(conn).introducedAsOurs() {
		unix.Close(conn)
		return NoFD, ErrNothing
	}
	return FD(conn), err
}

// HungUp reports whether the socket's peer has closed its end.
func (fd FD) HungUp() bool {
	events := fd.poll()
	if events != unix.POLLIN {
		return events != 0
	}
	// gVisor has no POLLHUP for this: the socket is readable, and holds nothing.
	n, err := fd.peek()
	return err == unix.ECONNRESET || err == nil && n == 0
}

// Waiting reports whether the socket has something to read or accept.
func (fd FD) Waiting() bool { return fd.poll() != 0 }

func (fd FD) poll() (events int16) {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	unix.Poll(fds[:], 0)
	return fds[0].Revents
}

// Listeners returns the names with a prefix that have been given to Listen in the
// network namespace, less the prefix.
func Listeners(prefix string) (names []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if before, name, ok := strings.Cut(line, " @"+prefix); ok && strings.Contains(before, " "+listeningFlags+" ") {
			names = append(names, strings.TrimSuffix(name, "\n"))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Send sends one message, with descriptors.
func (fd FD) Send(message []byte, fds ...FD) error {
	if len(fds) == 0 {
		return unix.Send(int(fd), message, unix.MSG_NOSIGNAL)
	}
	ints := make([]int, len(fds))
	for i, f := range fds {
		ints[i] = int(f)
	}
	return unix.Sendmsg(int(fd), message, unix.UnixRights(ints...), nil, unix.MSG_NOSIGNAL)
}

// Receive takes one message and its descriptors. It gives ErrNothing if there is
// none yet, and io.EOF if there will be none.
func (fd FD) Receive(buf []byte) (int, []FD, error) { return fd.receive(buf, 0) }

// Preview is Receive, but leaves the message where it is. The descriptors are the caller's own.
func (fd FD) Preview(buf []byte) (int, []FD, error) { return fd.receive(buf, unix.MSG_PEEK) }

func (fd FD) receive(buf []byte, flags int) (int, []FD, error) {
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	n, controlLen, _, _, err := unix.Recvmsg(int(fd), buf, control, flags|unix.MSG_CMSG_CLOEXEC)
	var fds []FD
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen])
	for _, m := range messages {
		ints, _ := unix.ParseUnixRights(&m)
		for _, i := range ints {
			fds = append(fds, FD(i))
		}
	}
	return n, fds, fd.readError(n, err)
}

// Discard drops some of the messages that wait. It gives io.EOF if no more will come.
func (fd FD) Discard() error {
	var buf [64]byte
	for range 64 {
		switch err := fd.readError(unix.Read(int(fd), buf[:])); err {
		case nil:
		case ErrNothing:
			return nil
		default:
			return err
		}
	}
	return nil
}

func (fd FD) readError(n int, err error) error {
	switch {
	case err == unix.EAGAIN, err == unix.EINTR:
		return ErrNothing
	case err == unix.ECONNRESET && fd.staysReset():
		return io.EOF
	case err == unix.ECONNRESET, err == unix.ENOBUFS:
		// Both are reported once, ahead of the messages that are still queued.
		return ErrNothing
	case err != nil, n == 0:
		return io.EOF
	}
	return nil
}

// staysReset is true in gVisor, which reports a reset after the last message, and for ever.
func (fd FD) staysReset() bool {
	_, err := fd.peek()
	return err == unix.ECONNRESET
}

func (fd FD) peek() (int, error) {
	n, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK)
	return n, err
}
