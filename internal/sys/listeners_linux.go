package sys

import (
	"bytes"
	"encoding/binary"
	"syscall"

	"golang.org/x/sys/unix"
)

// The request and the answer of sock_diag(7) for Unix sockets.
const (
	diagRequestSize = 24
	diagAnswerSize  = 16
	diagListening   = 1 << 10 // This is TCP_LISTEN, in a set of states.
	diagShowName    = 1
	diagName        = 0 // This is the attribute UNIX_DIAG_NAME.
	diagBuffer      = 32 << 10
)

// ListenersQuickly is Listeners in any order, at a cost that connections hardly add to,
// where the kernel has unix_diag.
func ListenersQuickly(prefix string) []string {
	names, err := dumpListeners([]byte("\x00" + prefix))
	if err != nil {
		return Listeners(prefix)
	}
	return names
}

func dumpListeners(prefix []byte) (names []string, err error) {
	fd, err := newSocket(unix.AF_NETLINK, unix.SOCK_RAW|socketFlags, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if err := unix.Send(fd, listenersRequest(), 0); err != nil {
		return nil, err
	}
	buffer := make([]byte, diagBuffer)
	for {
		n, err := unix.Read(fd, buffer) // Each read makes the kernel write the next part.
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			switch {
			case m.Header.Type == unix.NLMSG_DONE && bytes.HasPrefix(m.Data, make([]byte, 4)):
				return names, nil
			case m.Header.Type != unix.SOCK_DIAG_BY_FAMILY:
				return nil, unix.EOPNOTSUPP
			}
			if name, ok := bytes.CutPrefix(listenerName(m.Data), prefix); ok {
				names = append(names, string(name))
			}
		}
	}
}

func listenersRequest() []byte {
	b := make([]byte, unix.SizeofNlMsghdr+diagRequestSize)
	binary.NativeEndian.PutUint32(b, uint32(len(b)))
	binary.NativeEndian.PutUint16(b[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(b[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	request := b[unix.SizeofNlMsghdr:]
	request[0] = unix.AF_UNIX
	binary.NativeEndian.PutUint32(request[4:], diagListening)
	binary.NativeEndian.PutUint32(request[12:], diagShowName)
	return b
}

// listenerName returns the name in an answer, if the socket is of the type that Listen makes.
func listenerName(answer []byte) []byte {
	if len(answer) < diagAnswerSize+unix.SizeofRtAttr || answer[1] != unix.SOCK_SEQPACKET {
		return nil
	}
	attribute := answer[diagAnswerSize:]
	size, kind := int(binary.NativeEndian.Uint16(attribute)), binary.NativeEndian.Uint16(attribute[2:])
	if kind != diagName || size < unix.SizeofRtAttr || size > len(attribute) {
		return nil
	}
	return attribute[unix.SizeofRtAttr:size]
}
