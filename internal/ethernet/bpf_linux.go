package ethernet

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
)

// hook is an XDP program on an interface. Only descriptors hold it, so it ends with the process.
type hook struct{ sockets, link sys.FD }

// bpf runs a command, given its member of union bpf_attr.
func bpf[Attr any](what string, command uintptr, attr *Attr) (sys.FD, error) {
	for range 16 { // A signal makes the verifier give up.
		fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
		switch errno {
		case 0:
			return sys.FD(fd), nil
		case unix.EAGAIN:
		case unix.EPERM:
			return sys.NoFD, fmt.Errorf("%s: %w (AF_XDP needs CAP_BPF and CAP_NET_ADMIN, outside any user namespace)", what, errno)
		default:
			return sys.NoFD, fmt.Errorf("%s: %w", what, errno)
		}
	}
	return sys.NoFD, fmt.Errorf("%s: %w", what, unix.EAGAIN)
}

// attach hooks a program that takes nothing yet into the interface's driver.
func attach(index, queues int) (h hook, err error) {
	h.link = sys.NoFD
	h.sockets, err = bpf("make the map of sockets", unix.BPF_MAP_CREATE, &struct{ kind, key, value, entries uint32 }{unix.BPF_MAP_TYPE_XSKMAP, 4, 4, uint32(queues)})
	if err != nil {
		return h, err
	}
	code, err := h.load(nil)
	if err == nil {
		defer code.Close()
		h.link, err = bpf("attach the XDP program", unix.BPF_LINK_CREATE, &struct{ code, index, kind, flags uint32 }{uint32(code), uint32(index), unix.BPF_XDP, unix.XDP_FLAGS_DRV_MODE})
		h.link.Mark()
	}
	return h, err
}

func (h hook) load(rules []Rule) (sys.FD, error) {
	code := translate(filter(rules, false), h.sockets)
	return bpf("load the XDP program", unix.BPF_PROG_LOAD, &struct {
		kind, count uint32
		code        *instruction
		licence     *[4]byte
		_           [6]uint32
		name        [16]byte
		_           uint32
		attachKind  uint32
	}{kind: unix.BPF_PROG_TYPE_XDP, count: uint32(len(code)), code: &code[0], licence: &[4]byte{'M', 'I', 'T'}, name: [16]byte{'w', 'e', 'f', 't'}, attachKind: unix.BPF_XDP})
}

// steer replaces the program, between two frames.
func (h hook) steer(rules []Rule) error {
	code, err := h.load(rules)
	if err == nil {
		defer code.Close()
		_, err = bpf("replace the XDP program", unix.BPF_LINK_UPDATE, &struct{ link, code uint32 }{uint32(h.link), uint32(code)})
	}
	return err
}

func (h hook) add(queue int, socket sys.FD) error {
	_, err := bpf("enter the socket in its map", unix.BPF_MAP_UPDATE_ELEM, &struct {
		sockets, _ uint32
		key, value *uint32
	}{sockets: uint32(h.sockets), key: new(uint32(queue)), value: new(uint32(socket))})
	return err
}

func (h hook) close() {
	h.link.Close()
	h.sockets.Close()
}
