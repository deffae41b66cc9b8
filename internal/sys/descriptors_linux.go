package sys

import "golang.org/x/sys/unix"

// NearLimit reports whether a new descriptor has left the process few more. The kernel gives the
// lowest free number, so all below it are in use.
func (fd FD) NearLimit() bool {
	most := limit(unix.RLIMIT_NOFILE)
	return uint64(fd)+max(most/8, 32) >= most
}

// Spare opens a descriptor that only keeps a place, or gives NoFD.
func Spare() FD {
	fd, _ := unix.Eventfd(0, unix.EFD_CLOEXEC)
	return FD(fd)
}

// HangUp makes a socket read as if its peer had closed it.
func (fd FD) HangUp() { unix.Shutdown(int(fd), unix.SHUT_RDWR) }
