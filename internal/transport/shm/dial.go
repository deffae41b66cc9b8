package shm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// outConn is the requester's end of a connection. It owns the segment's lanes.
type outConn struct {
	conn
	block   blockID
	refusal error // This says why the connection could not be made.

	previewed sync.Once // A responder sends its welcome before it admits a lane, so one look is enough.

	probed  sync.Once
	process atomic.Int32 // This is the responder's, if the kernel lets this one copy to it.

	mu      sync.Mutex
	lanes   []*outLane         // These go by index, and are nil where unused.
	gens    []generation       // These go by index too.
	closing map[laneIndex]bool // These are free once the responder has ended them.
	free    []laneIndex
}

var errNoOwner = errors.New("no process on this host holds its number (has the peer ended, or is it in another network namespace?)")

// errBacklog is no failure: the peer is alive, and will get round to it.
var errBacklog = errors.New("its process has too many connections that it has not yet accepted")

// errOnWire says that a QP's owner does not share memory with this process, and knows it.
var errOnWire = noLane{wireByChoice}

// reserve gives a QP a lane towards a QP. It touches no shared memory, and does
// not wait for the peer.
func (n *Node) reserve(q *QP, to destination) (*outLane, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if why := n.refusing[blockOf(to.qpn)]; why != nil && !q.reliable {
		return nil, why
	}
	for _, c := range n.dialed[blockOf(to.qpn)] {
		// A connection whose end has not been noticed yet must not get new lanes:
		// the block may have a new owner.
		if !c.dead.Load() && !c.socket.HungUp() {
			if l := c.reserve(q, to); l != nil {
				return l, nil
			}
		}
	}
	c, err := n.dial(blockOf(to.qpn))
	if err != nil {
		return nil, err
	}
	return c.reserve(q, to), nil
}

func (n *Node) dial(id blockID) (*outConn, error) {
	if marker, err := sys.Dial(id.wireName()); err == nil || errors.Is(err, syscall.EAGAIN) {
		marker.Close()
		return nil, errOnWire
	}
	socket, err := sys.Dial(id.name())
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, errNoOwner
	case errors.Is(err, syscall.EAGAIN):
		return nil, errBacklog
	case err != nil:
		return nil, noLane{err}
	case !socket.SameUser():
		socket.Close()
		return nil, errOnWire
	}
	c := &outConn{conn: conn{node: n, socket: socket}, block: id, closing: map[laneIndex]bool{}}
	c.role = c
	if err := c.open(); err != nil {
		c.segment.close(true)
		socket.Close()
		return nil, noLane{err}
	}
	n.dialed[id] = append(n.dialed[id], c)
	c.greet(greeting{Kind: hello, Segment: uint64(c.segment.offset)}) // If this fails, the peer has hung up.
	return c, nil
}

func (c *outConn) open() (err error) {
	n := c.node
	if c.socket.NearLimit() { // The rest are for the program, and for the wire.
		return errors.New("this process is short of descriptors: raise ulimit -n")
	}
	c.segment.file = n.files[0]
	c.segment.offset, err = n.Regions.SetAside(segmentSize)
	if err != nil {
		return err
	}
	if err := c.segment.reach(0); err != nil {
		return err
	}
	c.mine, c.theirs = &c.segment.head().acks, &c.segment.head().requests
	return n.join(&c.conn)
}

func (c *outConn) jammed() {
	if !c.dead.Load() {
		c.refusal = noLane{errJammed}
		c.close()
	}
}

func (c *outConn) reserve(q *QP, to destination) *outLane {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := laneIndex(len(c.lanes))
	if n := len(c.free); n > 0 {
		i, c.free = c.free[n-1], c.free[:n-1]
	} else if i < maxLanes {
		c.lanes, c.gens = append(c.lanes, nil), append(c.gens, 0)
	} else {
		return nil
	}
	c.gens[i] = max(c.gens[i]+1, 1)
	c.lanes[i] = &outLane{lane: lane{qp: q, index: i, gen: c.gens[i]}, conn: c, to: to}
	return c.lanes[i]
}

// reclaim frees a closed lane, if the responder has let go of it. The responder
// rings its doorbell when it does. The caller holds c.mu.
func (c *outConn) reclaim(i laneIndex) {
	if c.closing[i] && c.segment.header(i).ended.Load() == c.gens[i] {
		delete(c.closing, i)
		c.segment.trim(i, 0)
		c.free = append(c.free, i)
	}
}

// fill maps a lane that is about to be opened.
func (c *outConn) fill(l *outLane) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unmapped(l.index) {
		return noLane{noMemory}
	}
	if err := c.segment.reach(l.index); err != nil {
		return noLane{err}
	}
	c.segment.fill(&l.lane, l.qp.slots)
	return nil
}

// unmapped reports whether the responder has found that it cannot map a lane.
func (c *outConn) unmapped(i laneIndex) bool {
	chunk, _, _ := place(i)
	return c.segment.head().unmapped.Load()>>chunk&1 != 0
}

func (c *outConn) release(l *outLane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lanes[l.index] = nil
	if !l.wasOpened() {
		c.free = append(c.free, l.index)
	} else {
		c.closing[l.index] = true
		c.reclaim(l.index)
	}
}

func (c *outConn) hear(message []byte, files []sys.FD) bool {
	if len(message) == 1 { // This is a wake-up, while the welcome waits for its turn.
		closeAll(files)
		return true
	}
	c.heard = true
	g, err := parseGreeting(message)
	if err == nil && g.Kind == welcome {
		c.takeWelcome(g, files)
		return true
	}
	closeAll(files)
	c.refusal = cmp.Or(err, error(noLane{g.Obstacle}))
	return false
}

// takeWelcome runs under hearing.
func (c *outConn) takeWelcome(g greeting, files []sys.FD) {
	if c.peer.Load() != nil {
		closeAll(files)
		return
	}
	p, _ := c.node.meet(g, files) // Without them the lanes work all the same, only slower.
	c.peer.Store(p)
}

// previewWelcome does not wait for the poller's goroutine, which on a busy host may come after the
// responder has been stopped. It runs under the lock of a pair with a lane on the connection.
func (c *outConn) previewWelcome() {
	c.hearing.Lock()
	defer c.hearing.Unlock()
	if c.heard {
		return
	}
	var message [greetingRoom]byte
	size, files, _ := c.socket.Preview(message[:])
	g, err := parseGreeting(message[:max(size, 0)])
	if err != nil || g.Kind != welcome {
		closeAll(files)
		return
	}
	c.takeWelcome(g, files)
}

// laneAt returns the lane with an index, or nil. It frees one that is closed.
func (c *outConn) laneAt(i laneIndex) *outLane {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reclaim(i)
	if int(i) < len(c.lanes) {
		return c.lanes[i]
	}
	return nil
}

func (c *outConn) answer(i laneIndex) {
	if l := c.laneAt(i); l != nil {
		l.poll()
	}
}

func (c *outConn) dropLanes() {
	n := c.node
	n.mu.Lock()
	n.dialed[c.block] = slices.DeleteFunc(n.dialed[c.block], func(o *outConn) bool { return o == c })
	if len(n.dialed[c.block]) == 0 {
		delete(n.dialed, c.block)
	}
	if isNoLane(c.refusal) {
		n.refusing[c.block] = c.refusal
	} else if c.heard {
		delete(n.refusing, c.block)
	}
	used := len(c.gens) // That changes only under the node's lock.
	n.mu.Unlock()

	cause, died := c.refusal, false
	switch {
	case cause != nil:
	case c.segment.head().closed.Load():
		cause = errors.New("its device was closed")
	case !c.greeted.Load():
		cause = errors.New("its process has ended, or closed its device")
	default:
		cause, died = errors.New("its process has died"), true
	}
	for i := range laneIndex(used) {
		if l := c.laneAt(i); l != nil {
			l.qp.pair.Lock()
			if !l.gone {
				l.qp.lose(l, cause, died)
			}
			l.qp.pair.Unlock()
		}
	}
}

// destination is a remote QP.
type destination struct {
	gid provider.GID
	qpn provider.QPN
}

func (d destination) String() string { return fmt.Sprintf("QP %#x at %v", d.qpn, d.gid) }
