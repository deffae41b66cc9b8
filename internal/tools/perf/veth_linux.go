package perf

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// isolate gives a command a network namespace. Only if it must does it add a user namespace,
// in which XDP is refused.
func isolate(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if attr := cmd.SysProcAttr; !privileged() {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return nil
}

func privileged() bool {
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW
	var sets [2]unix.CapUserData
	return unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil && sets[0].Effective&needed == needed
}

// makeVeth puts the far end in the namespace of a process.
func makeVeth(near, far vethEnd, pid int) error {
	const vethInfoPeer = 1
	describe := func(v vethEnd) []byte {
		return append(encode(unix.IfInfomsg{Index: int32(v.index)}), attribute(unix.IFLA_IFNAME, []byte(v.name+"\x00"))...)
	}
	peer := attribute(vethInfoPeer, describe(far), attribute(unix.IFLA_NET_NS_PID, encode(uint32(pid))))
	kind := attribute(unix.IFLA_LINKINFO, attribute(unix.IFLA_INFO_KIND, []byte("veth")), attribute(unix.IFLA_INFO_DATA, peer))
	if err := askRoute(unix.RTM_NEWLINK, unix.NLM_F_CREATE|unix.NLM_F_EXCL, describe(near), kind); err != nil {
		return fmt.Errorf("--local cannot make a veth pair (%w): run it as root, after modprobe veth", err)
	}
	return nil
}

// raise gives the end its kernel's address, and brings it up.
func (v vethEnd) raise() error {
	address := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: uint8(v.kernel.Bits()), Index: uint32(v.index)}
	err := askRoute(unix.RTM_NEWADDR, unix.NLM_F_CREATE, encode(address), attribute(unix.IFA_LOCAL, v.kernel.Addr().AsSlice()))
	if err == nil {
		err = askRoute(unix.RTM_SETLINK, 0, encode(unix.IfInfomsg{Index: int32(v.index), Flags: unix.IFF_UP, Change: unix.IFF_UP}))
	}
	if err != nil {
		return fmt.Errorf("--local cannot bring up its veth pair (%w): run it as root", err)
	}
	return nil
}

func encode(fixedSize any) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, fixedSize)
	return b
}

func attribute(kind uint16, parts ...[]byte) []byte {
	value := slices.Concat(parts...)
	header := encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind})
	return slices.Concat(header, value, make([]byte, -len(value)&(unix.RTA_ALIGNTO-1)))
}

// askRoute sends a request of rtnetlink, and returns the kernel's verdict.
func askRoute(kind, flags uint16, parts ...[]byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	body := slices.Concat(parts...)
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: flags | unix.NLM_F_REQUEST | unix.NLM_F_ACK}
	if _, err := unix.Write(fd, append(encode(header), body...)); err != nil {
		return err
	}
	var answer [unix.SizeofNlMsghdr + 4]byte // It reaches up to the errno, which is negative.
	if _, err := unix.Read(fd, answer[:]); err != nil {
		return err
	}
	if errno := -int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}
