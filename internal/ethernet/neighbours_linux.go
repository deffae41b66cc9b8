package ethernet

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
)

// A NIC loops frames back between all the processes on a port. A tap can see another's frames leave, but
// looking costs every packet of the host a copy, and AF_XDP's frames leave unseen. So sockets do neither
// until they are two: each holds a name, and a newcomer knocks on those that it finds.

// weftMark, as SO_MARK, tells Weft's outgoing frames from the kernel's.
const weftMark = 0x57460000

// knockTime is how long a newcomer waits to be heard by the others, which may be stopped.
const knockTime = 100 * time.Millisecond

// neighbours is a socket's knowledge of the others on its interface.
type neighbours struct {
	met atomic.Bool // Once a neighbour is met, frames leave through the tap.

	mu   sync.Mutex
	door sys.FD
}

// meetNeighbours binds its name before it reads the list, so one of two always sees the other.
func (s *socket) meetNeighbours() (err error) {
	prefix, own := fmt.Sprintf("weft/raw/%d/", s.tap.index), fmt.Sprintf("%08x", sys.Random32())
	s.neighbours.door, err = sys.Listen(prefix + own)
	if err != nil {
		return err
	}
	if err := s.poller.Add(s.neighbours.door, s.answerKnock); err != nil {
		return err
	}
	deadline := time.Now().Add(knockTime)
	for _, name := range sys.Listeners(prefix) {
		if name == own {
			continue
		}
		knock, err := sys.Dial(prefix + name)
		if err != nil {
			continue // It has just closed.
		}
		s.share()
		for !knock.HungUp() && time.Now().Before(deadline) {
			time.Sleep(100 * time.Microsecond)
		}
		knock.Close()
	}
	return nil
}

func (s *socket) answerKnock() {
	n := &s.neighbours
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.door == sys.NoFD {
		return
	}
	s.share()
	knock, err := n.door.Accept()
	if err == nil {
		knock.Close()
	} else if err != sys.ErrNothing {
		s.poller.Remove(n.door) // It would stay readable, and there is nothing more to learn.
	}
}

// share makes the tap show its frames to other taps, and look at theirs. Before Linux 5.17 the mark
// needs CAP_NET_ADMIN, and without it the others take these frames for the kernel's.
func (s *socket) share() {
	unix.SetsockoptInt(int(s.tap.fd), unix.SOL_SOCKET, unix.SO_MARK, weftMark)
	unix.SetsockoptInt(int(s.tap.fd), unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 0)
	s.neighbours.met.Store(true)
}

func (s *socket) leaveNeighbours() {
	n := &s.neighbours
	n.mu.Lock()
	defer n.mu.Unlock()
	s.poller.Remove(n.door)
	n.door.Close()
	n.door = sys.NoFD
}

// Slot leaves AF_XDP for the tap once there are neighbours, and earlier frames have gone.
func (s *socket) Slot(size int) []byte {
	if s.neighbours.met.Load() && s.sender != sender(s.tap) && s.Flush() == nil {
		s.sender = s.tap
	}
	return s.sender.Slot(size)
}

// withoutKernelFrames puts before a filter the rejection of what the host's own stack sends.
func withoutKernelFrames(filter []sys.Instruction) []sys.Instruction {
	const packetType, mark = 0xfffff000 + 4, 0xfffff000 + 20
	var c classic
	var wanted label
	c.op(classLoad|modeAbsolute|size32, packetType)
	c.branch(jumpEqual, unix.PACKET_OUTGOING, false, &wanted)
	c.op(classLoad|modeAbsolute|size32, mark)
	c.branch(jumpEqual, weftMark, true, &wanted)
	c.op(classReturn, reject)
	c.here(wanted)
	return append(c.code, filter...)
}
