package sys

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// These are the calls with which the sockets on a port find and wake each other.

// UnixSockets returns the kernel's table of the network namespace's Unix sockets.
func UnixSockets() ([]byte, error) { return os.ReadFile("/proc/net/unix") }

// SetBacklog bounds how many connections wait at a listening socket.
func (fd FD) SetBacklog(n int) { unix.Listen(int(fd), n) }

// NewSet makes an epoll set, which is readable while one of its descriptors is.
func NewSet() (FD, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return NoFD, explain("epoll_create", err)
	}
	return FD(fd), nil
}

// Include adds a descriptor to a set.
func (fd FD) Include(member FD) error {
	if err := unix.EpollCtl(int(fd), unix.EPOLL_CTL_ADD, int(member), &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(member)}); err != nil {
		return explain("epoll_ctl", err)
	}
	return nil
}

// Exclude undoes Include. Closing is not enough while a forked child has a copy.
func (fd FD) Exclude(member FD) { unix.EpollCtl(int(fd), unix.EPOLL_CTL_DEL, int(member), nil) }

// Readable returns one of a set's readable descriptors, each in its turn, or NoFD.
func (fd FD) Readable() FD {
	var events [1]unix.EpollEvent
	if n, _ := unix.EpollWait(int(fd), events[:], 0); n < 1 {
		return NoFD
	}
	return FD(events[0].Fd)
}

// NewAlarm makes a descriptor that is readable once its time has come.
func NewAlarm() (FD, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return NoFD, explain("timerfd_create", err)
	}
	return FD(fd), nil
}

// SetAlarm silences an alarm until after has passed, or for good if that is 0.
func (fd FD) SetAlarm(after time.Duration) {
	unix.TimerfdSettime(int(fd), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}, nil)
}

// ReadMessage takes one message, and no descriptors. Its errors are Receive's.
func (fd FD) ReadMessage(buf []byte) (int, error) {
	n, err := unix.Read(int(fd), buf)
	return n, fd.readError(n, err)
}

// PeekMessage copies the start of the next message, which stays, and returns how much that is.
func (fd FD) PeekMessage(buf []byte) int {
	n, _, _ := unix.Recvfrom(int(fd), buf, unix.MSG_PEEK)
	return max(n, 0)
}
