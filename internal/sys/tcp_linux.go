package sys

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// TCP is a socket that never blocks. link.Stream describes its methods.
type TCP struct {
	fd   int
	zone string
	ipv6 bool
}

// BindTCP makes a socket. With late set, it gets its port when it connects. Its idle
// connections fail once the peer's host has been silent for the timeout. For busy ones the
// owner must ask Silence: TCP_USER_TIMEOUT would also end those whose peer only does not read.
func BindTCP(local netip.AddrPort, late bool, timeout time.Duration) (*TCP, error) {
	fd, err := newSocket(familyOf(local.Addr()).domain, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return nil, explain("socket", err)
	}
	t := &TCP{fd: fd, zone: local.Addr().Zone(), ipv6: local.Addr().Is6()}
	probeEvery, probes := keepAlive(timeout)
	err = errors.Join( // Accepted sockets inherit these.
		unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, probes),
		unix.SetsockoptInt(t.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, probeEvery),
		unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, probeEvery),
	)
	// A new IPv6 address is tentative for a second, and is not announced again.
	unix.SetsockoptInt(t.fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1)
	if t.ipv6 {
		unix.SetsockoptInt(t.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1)
	}
	if late {
		unix.SetsockoptInt(t.fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	} else { // For TCP this admits only the remains of earlier connections, and no second listener.
		unix.SetsockoptInt(t.fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.Bind(t.fd, t.sockaddr(local))
	}
	if err != nil {
		unix.Close(t.fd)
		return nil, err
	}
	return t, nil
}

// These are the most that Linux takes.
const (
	maxProbeSeconds = 32767
	maxProbes       = 127
)

// keepAlive spreads probes over a timeout. The first follows one interval of silence.
func keepAlive(timeout time.Duration) (seconds, probes int) {
	seconds = int(min(max(1, timeout/4/time.Second), maxProbeSeconds))
	probes = int(min(max(1, (timeout-1)/time.Second/time.Duration(seconds)), maxProbes))
	return seconds, probes
}

// KeepAlive gives an idle connection a longer timeout. Its probes stay frequent, since a host
// that has restarted answers them with a reset.
func (t *TCP) KeepAlive(timeout time.Duration) {
	const usualSeconds = 15
	seconds := int(min(max(usualSeconds, timeout/time.Second/maxProbes+1), maxProbeSeconds))
	probes := int(min(max(1, timeout/time.Second/time.Duration(seconds)), maxProbes))
	unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, probes)
	unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, seconds)
	unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds)
}

func (t *TCP) sockaddr(a netip.AddrPort) unix.Sockaddr {
	zone, _ := strconv.Atoi(t.zone)
	if in, err := net.InterfaceByName(t.zone); err == nil {
		zone = in.Index
	}
	return toSockaddr(a, zone)
}

func addrPort(a unix.Sockaddr, _ error) netip.AddrPort {
	switch a := a.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port))
	}
	return netip.AddrPort{}
}

func (t *TCP) FD() FD      { return FD(t.fd) }
func (t *TCP) CloseWrite() { unix.Shutdown(t.fd, unix.SHUT_WR) }

func (t *TCP) Listen() error {
	unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_SAVE_SYN, 1) // The saved SYN serves followTrafficClass.
	return unix.Listen(t.fd, unix.SOMAXCONN)
}

// followTrafficClass gives an accepted socket the DSCP of its peer's SYN.
func (t *TCP) followTrafficClass() {
	const ecnBits = 3
	var headers [512]byte
	size := uint32(len(headers))
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(t.fd), unix.IPPROTO_TCP, unix.TCP_SAVED_SYN,
		uintptr(unsafe.Pointer(&headers)), uintptr(unsafe.Pointer(&size)), 0)
	class := headers[1]
	if t.ipv6 {
		class = headers[0]<<4 | headers[1]>>4
	}
	if errno == 0 && class&^ecnBits != 0 {
		t.SetTrafficClass(class &^ ecnBits)
	}
}

func (t *TCP) Accept() (*TCP, error) {
	switch fd, err := accept(t.fd); err {
	case nil:
		client := &TCP{fd, t.zone, t.ipv6}
		client.followTrafficClass()
		return client, nil
	case unix.EAGAIN, unix.ECONNABORTED, unix.EINTR:
		return nil, nil
	default:
		return nil, explain("accept", err)
	}
}

func (t *TCP) Connect(remote netip.AddrPort) error {
	unix.SetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_SYNCNT, maxProbes) // The caller says when to give up.
	if err := unix.Connect(t.fd, t.sockaddr(remote)); err != unix.EINPROGRESS {
		return err
	}
	return nil
}

func (t *TCP) Addrs() (local, remote netip.AddrPort) {
	return addrPort(unix.Getsockname(t.fd)), addrPort(unix.Getpeername(t.fd))
}

func (t *TCP) MSS() int {
	mss, _ := unix.GetsockoptInt(t.fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG)
	return mss
}

func (t *TCP) SetTrafficClass(class uint8) {
	if t.ipv6 {
		unix.SetsockoptInt(t.fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, int(class))
	} else {
		unix.SetsockoptInt(t.fd, unix.IPPROTO_IP, unix.IP_TOS, int(class))
	}
}

// Unacknowledged returns how many of the bytes written the peer's host lacks.
func (t *TCP) Unacknowledged() int {
	n, _ := unix.IoctlGetInt(t.fd, unix.SIOCOUTQ)
	return n
}

// Silence returns for how long the peer's host has said nothing, if it owes an answer.
func (t *TCP) Silence() time.Duration {
	// Probes of a closed window come up to two minutes apart, so a lost one proves nothing.
	const lostProbes = 3
	info, err := unix.GetsockoptTCPInfo(t.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	milliseconds := min(info.Last_ack_recv, info.Last_data_recv)
	resentInVain := info.Retransmits > 0 && info.Last_data_sent < milliseconds
	if !resentInVain && info.Probes < lostProbes {
		return 0
	}
	return time.Duration(milliseconds) * time.Millisecond
}

// ResetOnClose makes closing discard what is undelivered.
func (t *TCP) ResetOnClose() {
	unix.SetsockoptLinger(t.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

func (t *TCP) Read(b []byte) (int, error) {
	n, errno := t.move(unix.SYS_RECVFROM, 0, b)
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return moved(n, errno)
}

func (t *TCP) Write(b []byte) (int, error) {
	return moved(t.move(unix.SYS_SENDTO, unix.MSG_NOSIGNAL, b))
}

func moved(n int, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return n, nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}

// move does not tell the scheduler, since the call cannot block.
func (t *TCP) move(call, flags uintptr, b []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(t.fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0)
	return int(n), errno
}

// SocketSet is an epoll set that nobody waits on.
type SocketSet struct {
	fd     int
	events [64]unix.EpollEvent
	ready  [64]FD
}

// NewSocketSet makes an empty set. Closing its descriptor closes it.
func NewSocketSet() (*SocketSet, error) {
	fd, err := NewSet()
	return &SocketSet{fd: int(fd)}, err
}

// FD is readable while a socket is ready.
func (s *SocketSet) FD() FD { return FD(s.fd) }

// Want says what makes a socket ready. With neither, it leaves the set.
func (s *SocketSet) Want(fd FD, member, read, write bool) error {
	op, event := unix.EPOLL_CTL_ADD, unix.EpollEvent{Fd: int32(fd)}
	if read {
		event.Events |= unix.EPOLLIN
	}
	if write {
		event.Events |= unix.EPOLLOUT
	}
	if event.Events == 0 {
		op = unix.EPOLL_CTL_DEL
	} else if member {
		op = unix.EPOLL_CTL_MOD
	}
	if err := unix.EpollCtl(s.fd, op, int(fd), &event); err != nil {
		return explain("epoll_ctl", err)
	}
	return nil
}

// Ready returns some sockets that are ready. The slice lasts until the next call.
func (s *SocketSet) Ready() []FD {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.fd), uintptr(unsafe.Pointer(&s.events)), uintptr(len(s.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	for i := range n {
		s.ready[i] = FD(s.events[i].Fd)
	}
	return s.ready[:n]
}
