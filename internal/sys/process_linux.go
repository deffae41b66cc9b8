package sys

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Peer returns the process that has made the other end of a Unix socket.
func (fd FD) Peer() Process {
	cred, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peersAreAnonymous() {
		return 0
	}
	return Process(cred.Pid)
}

// Write copies to a range of the memory of the process, and gives EFAULT unless all was copied. The
// last word lands last.
func (p Process) Write(to *RemoteRange, data []byte) error {
	tail := max(len(data)-8, 0)
	return p.transfer(unix.SYS_PROCESS_VM_WRITEV, to, data[:tail], data[tail:])
}

// Read is the reverse of Write.
func (p Process) Read(from *RemoteRange, data []byte) error {
	return p.transfer(unix.SYS_PROCESS_VM_READV, from, nil, data)
}

func (p Process) transfer(call uintptr, remote *RemoteRange, first, second []byte) error {
	local := [2]unix.Iovec{{Base: unsafe.SliceData(first)}, {Base: unsafe.SliceData(second)}}
	local[0].SetLen(len(first))
	local[1].SetLen(len(second))
	n, _, errno := unix.Syscall6(call, uintptr(p), uintptr(unsafe.Pointer(&local)), uintptr(len(local)), uintptr(unsafe.Pointer(remote)), 1, 0)
	switch {
	case errno != 0:
		return errno
	case int(n) != len(first)+len(second):
		return unix.EFAULT
	}
	return nil
}

// AtRest reports whether each of the process's threads has been seen outside any copy of
// the kernel's, since the call began. It is false if that cannot be told.
func (p Process) AtRest() bool {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return false // The numbers in /proc are another namespace's.
	}
	threads, _ := filepath.Glob("/proc/" + strconv.Itoa(int(p)) + "/task/*/stat")
	for _, thread := range threads {
		stat, err := os.ReadFile(thread)
		if ended := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH); err != nil && !ended {
			return false
		}
		_, afterName, _ := bytes.Cut(stat[max(bytes.LastIndexByte(stat, ')'), 0):], []byte(" "))
		if len(afterName) > 0 && (afterName[0] == 'R' || afterName[0] == 'D') {
			return false
		}
	}
	return len(threads) > 0
}

// WakeFutex wakes a thread of any process that waits on a word, and reports whether there was one.
func WakeFutex(word *atomic.Uint32) bool {
	const wake = 1
	n, _, errno := unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), wake, 1)
	return errno == 0 && n > 0
}
