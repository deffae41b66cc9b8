package ethernet

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
)

func asError(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

func setOption[T any](fd sys.FD, level, name uintptr, value *T) error {
	_, _, errno := unix.Syscall6(unix.SYS_SETSOCKOPT, uintptr(fd), level, name, uintptr(unsafe.Pointer(value)), unsafe.Sizeof(*value), 0)
	return asError(errno)
}

func getOption[T any](fd sys.FD, level, name uintptr, value *T) error {
	size := uint32(unsafe.Sizeof(*value))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), level, name, uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0)
	return asError(errno)
}

// kick makes the kernel send what a socket's ring holds.
func kick(fd sys.FD) unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
	return errno
}

func driver(control sys.FD, name string) string {
	info, err := unix.IoctlGetEthtoolDrvinfo(int(control), name)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Driver[:])
}

// queueCount returns how many queues an interface receives on.
func queueCount(control sys.FD, name string) int {
	type channels struct {
		command               uint32
		_                     [4]uint32
		receive, _, _, shared uint32
	}
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *channels
		_    [16]byte
	}{data: &channels{command: unix.ETHTOOL_GCHANNELS}}
	copy(request.name[:], name)
	unix.Syscall(unix.SYS_IOCTL, uintptr(control), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))) // A driver that cannot say has one.
	return max(int(request.data.receive+request.data.shared), 1)
}

// mapRing keeps the mapping from a C program's forked child, where it would hold the socket open.
func mapRing(fd sys.FD, offset int64, size int) ([]byte, error) {
	memory, err := fd.Map(offset, size)
	if err == nil {
		err = unix.Madvise(memory, unix.MADV_DONTFORK)
	}
	return memory, err
}
