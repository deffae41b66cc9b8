package shm

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// A requester cannot map the caller's memory of its peer, but the kernel may copy for it. That is
// direct access too, with process_vm_writev or process_vm_readv as its copy.
//
// Such memory is used again after its region closes, so a requester that is stopped between its check
// and its call must not write later:
//
//	requester                                  responder
//	marks a kernelCall with the key            withdraws the key
//	puts the remote range there                finds the mark, and makes the range empty
//	checks the key, and makes the call         waits until the mark clears, or no thread is in a call

const (
	// While a program polls, its bell beats more often than this.
	slowestBeat = 3 * time.Microsecond
	// A requester counts the beats of at least samplePeriod, and trusts none older than sampleLife.
	samplePeriod = 10 * time.Microsecond
	sampleLife   = 4 * samplePeriod
)

var epoch = time.Now()

// pulse tells whether a responder's program is polling. The ring is then faster than the kernel.
type pulse struct {
	polling bool
	beats   uint32
	at      time.Duration
	life    time.Duration // This is added to sampleLife, for the time that the last request takes.
}

func (p *pulse) take(b *bell, length int) bool {
	now := time.Since(epoch)
	if elapsed := now - p.at; elapsed > samplePeriod {
		beats := b.beats.Load()
		p.polling = elapsed < sampleLife+p.life && time.Duration(beats-p.beats)*slowestBeat > elapsed
		p.beats, p.at = beats, now
	}
	p.life = time.Duration(length / 4)
	return p.polling
}

// Beat says that the program is polling. It is called every so many polls.
func (n *Node) Beat() { shared.StorePlain(&n.bell.beats, n.bell.beats.Load()+1) }

// probe returns the peer's process, if the kernel lets this one copy from it. Finding the bell's
// secret at the bell's address also proves that the ID is the right one.
func (c *contact) probe(process sys.Process) sys.Process {
	var where sys.RemoteRange
	var secret [unsafe.Sizeof(c.bell.secret)]byte
	where.Addr.Store(uintptr(c.bell.secretAt))
	where.Length.Store(uintptr(len(secret)))
	if process == 0 || process.Read(&where, secret[:]) != nil || secret != c.bell.secret {
		return 0
	}
	return process
}

// kernelCanServe reports whether a request is for the caller's memory, and the kernel may copy it.
func (l *outLane) kernelCanServe(w *provider.SendWR) bool {
	if copies := !w.Op.IsAtomic() && w.Length > 0; !copies || l.qp.node.Regions.Private || l.locate(w) == 0 {
		return false
	}
	c := l.conn
	c.probed.Do(func() { c.process.Store(int32(c.peer.Load().probe(c.socket.Peer()))) })
	return c.process.Load() != 0
}

// locate checks the key of a request, and returns its target's place in the responder's process, or zero.
func (l *outLane) locate(w *provider.SendWR) uintptr {
	return l.target.View.Locate(mem.PD(l.header.pd.Load()), targetOf(w), w.Op.Needs())
}

// moveByKernel is movePiece, for the caller's memory. It reports false if the ring must decide.
func (l *outLane) moveByKernel(w *provider.SendWR) bool {
	// Only the requester's copies learn to stream, so a long read never gains enough by the ring.
	longRead := w.Op.Fetches() && w.Length >= leastTimed
	if l.qp.requester.Offset() == 0 && !longRead && l.pulse.take(l.peerBell, w.Length) {
		return false
	}
	call := l.conn.segment.head().takeCall(w.RKey)
	if call == nil {
		return false
	}
	defer call.key.Store(0)
	target, offset := l.locate(w), l.qp.requester.Offset()
	size := 0
	var err error
	reached := l.qp.requester.TouchPiece(pieceSize(w.Length-offset), func(piece []byte) {
		size = len(piece)
		call.remote.Addr.Store(target + uintptr(offset))
		call.remote.Length.Store(uintptr(size))
		// A process's ID stays its own only while it lives, so grants comes last.
		switch process := sys.Process(l.conn.process.Load()); {
		case target == 0 || !l.target.View.StillRegistered(w.RKey) || !l.grants(w.Op.Needs()):
			err = syscall.EFAULT
		case w.Op.Fetches():
			err = process.Read(&call.remote, piece)
		default:
			err = process.Write(&call.remote, piece)
		}
	})
	if err != nil && err != syscall.EFAULT { // The peer has changed its credentials, or a filter forbids the call.
		l.conn.process.Store(0)
	}
	return reached && err == nil && l.movedDirectly(w, size)
}

// pieceSize gives the last word a call of its own, unless stores keep their order by themselves.
func pieceSize(left int) int {
	if runtime.GOARCH != "amd64" && left > mem.WordSize {
		left -= mem.WordSize
	}
	return min(left, turnBytes)
}

// takeCall marks a free kernelCall with a key, and returns it, or nil.
func (h *segmentHeader) takeCall(key provider.Key) *kernelCall {
	for i := range h.calls {
		if c := &h.calls[i]; c.key.Load() == 0 && c.key.CompareAndSwap(0, uint32(key)) {
			return c
		}
	}
	return nil
}

// AllKeys makes Revoke cover every region.
const AllKeys provider.Key = 0

// Revoke waits until the kernel can copy no more to or from the caller's memory under a key that has been withdrawn.
func (n *Node) Revoke(key provider.Key) (err error) {
	for c := range n.conns {
		if in, ok := c.role.(*inConn); ok {
			err = errors.Join(err, in.revoke(key))
		}
	}
	return err
}

func (c *inConn) revoke(key provider.Key) error {
	var start time.Time
	for tries := 0; ; tries++ {
		marked, process := c.emptyCalls(key)
		switch {
		case !marked:
			return nil
		case tries == 0:
			start = time.Now()
		case process.AtRest():
			return nil
		case time.Since(start) > lingerTime:
			return fmt.Errorf("done, but the peer has been held for %v in the middle of a one-sided request, and up to 1 MiB of it may yet land: keep the buffer unused: %w", lingerTime, os.ErrDeadlineExceeded)
		}
		time.Sleep(50 * time.Microsecond)
	}
}

// emptyCalls makes sure that the calls under a key copy nothing, unless they have begun. It reports
// whether there are any, and whose.
func (c *inConn) emptyCalls(key provider.Key) (marked bool, process sys.Process) {
	c.scan.Lock()
	defer c.scan.Unlock()
	if c.mine == nil || c.peer.Load().bell.life.Ended() {
		return false, 0
	}
	for i := range c.segment.head().calls {
		call := &c.segment.head().calls[i]
		if mark := provider.Key(call.key.Load()); mark != 0 && (mark == key || key == AllKeys) {
			call.remote.Length.Store(0)
			marked = true
		}
	}
	if marked {
		process = c.socket.Peer()
	}
	return marked, process
}
