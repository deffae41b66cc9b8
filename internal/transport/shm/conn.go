package shm

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// conn is what the two ends of a connection have in common. Its socket, segment
// and peer may be used under scan, or under the lock of a pair with a lane on it:
// close takes all those locks before it releases them.
type conn struct {
	node    *Node
	role    role
	socket  sys.FD
	group   int
	unsent  []byte                  // This is its own greeting.
	greeted atomic.Bool             // Its greeting has left.
	hearing sync.Mutex              // This is held while the peer's is read.
	heard   bool                    // The poller's goroutine has read it, and alone writes this.
	peer    atomic.Pointer[contact] // This is nil until the peer's files are mapped, or for good if they are of no use.
	dead    atomic.Bool

	scan         sync.Mutex // This is held while the doorbell is answered.
	segment      segment
	mine, theirs *doorbell
}

// role is what differs between the ends.
type role interface {
	// hear takes the peer's first messages, and their files. It reports whether the connection
	// is still good. It runs under scan and hearing.
	hear(message []byte, files []sys.FD) bool
	// answer serves a lane whose doorbell has been rung. It runs under scan.
	answer(laneIndex)
	// dropLanes detaches every lane. It runs under scan.
	dropLanes()
	// jammed says that the greeting will never leave.
	jammed()
}

// join makes the node watch the connection. The caller holds n.mu.
func (n *Node) join(c *conn) error {
	c.group, n.nextGroup = n.nextGroup, (n.nextGroup+1)%len(n.groups)
	if err := n.Poller.Add(c.socket, c.readable); err != nil {
		return err
	}
	n.regroup(c.group, func(conns []*conn) []*conn { return append(conns, c) })
	return nil
}

// conns yields the node's connections.
func (n *Node) conns(yield func(*conn) bool) {
	for i := range n.groups {
		group := n.groups[i].Load()
		if group != nil && slices.ContainsFunc(*group, func(c *conn) bool { return !yield(c) }) {
			return
		}
	}
}

func (n *Node) regroup(group int, change func([]*conn) []*conn) {
	var conns []*conn
	if old := n.groups[group].Load(); old != nil {
		conns = slices.Clone(*old)
	}
	n.groups[group].Store(new(change(conns)))
}

// readable runs in the poller's goroutine.
func (c *conn) readable() {
	good := c.heard || c.readGreeting()
	if !good || c.heard && c.socket.Discard() != nil {
		c.close()
		return
	}
	c.answerBell() // A peer without our bell rings only the segment's.
}

// readGreeting reports whether the connection is still good.
func (c *conn) readGreeting() bool {
	c.scan.Lock()
	defer c.scan.Unlock()
	c.hearing.Lock()
	defer c.hearing.Unlock()
	var message [greetingRoom]byte
	size, files, err := c.socket.Receive(message[:])
	if err != nil {
		closeAll(files)
		return err == sys.ErrNothing
	}
	return c.role.hear(message[:size], files)
}

func (c *conn) answerBell() {
	c.scan.Lock()
	defer c.scan.Unlock()
	if c.mine != nil && c.mine.summary.Load() != 0 {
		for i := range c.mine.rung {
			c.role.answer(i)
		}
	}
}

// notify tells the peer that a lane has changed, with the doorbell unless hot
// says that the peer polls the lane. A nil hot always rings.
func (c *conn) notify(i laneIndex, hot *atomic.Bool) {
	shared.Fence() // The peer clears hot, or falls asleep, and then looks once more.
	if hot == nil || !hot.Load() {
		c.theirs.ring(i)
		hot = nil
	}
	p := c.peer.Load()
	if p == nil {
		if c.greeted.Load() { // A hello must be the first message.
			c.kick()
		}
		return
	}
	if hot == nil {
		p.bell.summary.Or(p.bit)
	}
	if state := p.bell.state.Load(); state&asleep != 0 {
		c.wake(p.bell, state)
	}
}

// remind rings this end's own doorbell, for work that was left undone.
func (c *conn) remind(i laneIndex) {
	n := c.node
	c.mine.ring(i)
	n.bell.summary.Or(1 << c.group)
	n.rouse()
}

func (c *conn) close() {
	n := c.node
	n.Poller.Remove(c.socket)
	c.scan.Lock()
	defer c.scan.Unlock()
	n.mu.Lock()
	c.dead.Store(true)
	n.regroup(c.group, func(conns []*conn) []*conn {
		return slices.DeleteFunc(conns, func(other *conn) bool { return other == c })
	})
	n.mu.Unlock()
	c.role.dropLanes()
	c.mine = nil
	c.segment.close(!n.closing)
	if p := c.peer.Load(); p != nil {
		n.part(p.peer)
	}
	c.socket.Close()
	n.keepSpare()
}

// lane is what the two ends of a lane have in common. Only pollers' peeks happen
// without the lock of the QP's pair.
type lane struct {
	header  *laneHeader
	slots   []slot
	qp      *QP
	index   laneIndex
	gen     generation
	payload []byte
	// peerBell is nil until the peer's files have come.
	peerBell *bell

	hot    int  // This is one more than its place in a hotSet, or zero.
	active bool // It has had traffic since the last tick.
	gone   bool // It is detached from its QP and its connection.
}

func (l *lane) slot(seq uint32) *slot { return &l.slots[int(seq)&(len(l.slots)-1)] }
