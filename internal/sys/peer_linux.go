package sys

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// gVisor answers SO_PEERCRED with the caller's own identity, so that any user could
// pass for this one, and map its regions. There a dialer first sends its credentials,
// which the kernel checks. A listener may be stopped, and so cannot be asked for its
// own: the dialer looks for the listening socket among this user's descriptors.

// introductionTimeout bounds the time between a dialer's two system calls.
const introductionTimeout = time.Second

var anonymity struct {
	probe sync.Once
	found bool
}

// probeAnonymity asks whether SO_PEERCRED names a peer even for a new socket, which has none.
func (fd FD) probeAnonymity() {
	anonymity.probe.Do(func() { anonymity.found = fd.peerCredIsOurs() })
}

// peersAreAnonymous is valid once a socket has been made.
func peersAreAnonymous() bool { return anonymity.found }

func (fd FD) peerCredIsOurs() bool {
	cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(cred.Uid) == os.Geteuid()
}

// SameUser reports whether the socket's peer runs as this process's user.
func (fd FD) SameUser() bool {
	if !peersAreAnonymous() {
		return fd.peerCredIsOurs()
	}
	if unixName(unix.Getsockname(int(fd))) != "" {
		return true // Accept has checked it.
	}
	return ownListeners.include(unixName(unix.Getpeername(int(fd))))
}

func unixName(addr unix.Sockaddr, _ error) string {
	if addr, ok := addr.(*unix.SockaddrUnix); ok {
		return strings.TrimPrefix(addr.Name, "@")
	}
	return ""
}

// introduce sends a dialer's credentials. If it fails, the listener has gone, which
// the next call finds.
func (fd FD) introduce() {
	own := unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}
	unix.Sendmsg(int(fd), []byte{0}, unix.UnixCredentials(&own), nil, unix.MSG_NOSIGNAL)
}

// introducedAsOurs takes what introduce has sent.
func (fd FD) introducedAsOurs() bool {
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	deadline := time.Now().Add(introductionTimeout)
	for fds[0].Revents == 0 && time.Now().Before(deadline) {
		unix.Poll(fds, int(introductionTimeout/time.Millisecond/10))
	}
	unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	defer unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 0)
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred)) // This leaves no room for descriptors.
	n, controlLen, _, _, err := unix.Recvmsg(int(fd), make([]byte, 1), control, 0)
	if err != nil || n != 1 {
		return false
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen])
	if len(messages) != 1 {
		return false
	}
	cred, err := unix.ParseUnixCredentials(&messages[0])
	return err == nil && int(cred.Uid) == os.Geteuid()
}

// A holding is a descriptor's link in /proc, and the socket that it led to.
type holding struct{ link, socket string }

func (h holding) stands() bool {
	target, err := os.Readlink(h.link)
	return err == nil && target == h.socket
}

// listenerCache spares forwarded packets, which have a connection each, the search.
type listenerCache struct {
	mu     sync.Mutex
	byName map[string]holding
}

const maxCachedListeners = 1024

var ownListeners = listenerCache{byName: map[string]holding{}}

// include reports whether a process of this user listens on a name.
func (c *listenerCache) include(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName[name].stands() {
		return true
	}
	if len(c.byName) == maxCachedListeners {
		clear(c.byName)
	}
	h, found := findHolding(listeningSocket(name))
	c.byName[name] = h
	return found
}

// listeningSocket returns what a link to the socket that listens on a name reads.
func listeningSocket(name string) string {
	const flags, inode, path = 3, 6, 7
	table, _ := UnixSockets()
	for line := range strings.Lines(string(table)) {
		f := strings.Fields(line)
		if len(f) == path+1 && f[path] == "@"+name && f[flags] == listeningFlags {
			return "socket:[" + f[inode] + "]"
		}
	}
	return ""
}

func findHolding(socket string) (holding, bool) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if !runsAsOurUser(process) {
			continue
		}
		links, _ := filepath.Glob(process + "/fd/*")
		for _, link := range links {
			if h := (holding{link, socket}); h.stands() {
				return h, true
			}
		}
	}
	return holding{}, false
}

// runsAsOurUser does not ask who owns the folder, since any process can make that root.
func runsAsOurUser(process string) bool {
	status, _ := os.ReadFile(process + "/status")
	const field = "\nUid:"
	at := strings.LastIndex(string(status), field) // The process's name comes before it.
	if at < 0 {
		return false
	}
	var real, effective int
	_, err := fmt.Sscan(string(status[at+len(field):]), &real, &effective)
	return err == nil && effective == os.Geteuid()
}
