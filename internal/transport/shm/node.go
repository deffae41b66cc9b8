// Package shm moves requests between QPs on one host, through shared memory.
//
// A Node is one open device. It owns blocks of QP numbers, each an abstract Unix
// socket. A requester dials the block of its peer, and the connection brings a
// segment of lanes. A lane is a ring from one QP to another, with the
// acknowledgements flowing back.
//
// # The flow
//
//	requester's process                          responder's process
//	QP.Transmit -> outLane.put   == slots ==>    inLane.consume -> Respond
//	Complete <- outLane.collect  <= consumed ==  inLane.acknowledge
//
// A poller looks straight at the lanes that are hot. For any other the sender rings the lane's bit in
// the segment's doorbell, and the connection's bit in the node's bell. If the node sleeps, it then
// writes a byte to the socket. One-sided requests can do without the responder (direct.go), and a QP
// that cannot have a lane takes the wire (detour.go).
//
// # The invariants
//
//   - Each word of shared memory has one writer, but for the bells and a refusal that is withdrawn.
//   - All that the peer writes is input. It is read once, and checked before it is used.
//   - A lane is under the lock of its pair. Pollers peek without it, and what they see is only a hint.
//   - Whoever clears a flag that spares the peer a wake-up looks for work once more afterwards.
//   - Locks are taken in this order: conn.scan, an acceptor's conn.hearing, a pair's, a dialer's
//     conn.hearing, Node.mu, then the rest.
package shm

import (
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// space holds the bells and segments. Pollers peek at them without a lock, so
// their addresses must stay readable; what a late peek finds is only a hint.
var space mem.Space

// Config holds what a Node needs.
type Config struct {
	Regions *mem.Table
	Poller  *sys.Poller
	// HasGID says whether an address is the device's.
	HasGID func(provider.GID) bool
	// Interface names the network whose multicast groups the node is in.
	Interface string
	// Refuse makes the node only claim numbers, and send its peers to the wire.
	Refuse bool
	// Patience is the least time that a peer gets to become ready.
	Patience time.Duration
}

// Node is a device's presence in shared memory.
type Node struct {
	Config
	bell    *bell
	hotIn   hotSet[inLane]
	hotOut  hotSet[outLane]
	groups  [groups]atomic.Pointer[[]*conn] // These go by their bit in bell.summary.
	bellMap []byte
	files   []sys.FD // These hold its regions, its bell and its segments.
	endLife func()
	sleeps  atomic.Uint32
	ringing sync.RWMutex // This lets pollers write the bell until it is retired.
	retired bool

	mu        sync.Mutex
	blocks    []*block
	qps       map[provider.QPN]*QP // A number that is only reserved has nil.
	dialed    map[blockID][]*outConn
	peers     map[sys.SealedFile]*peer
	refusing  map[blockID]error // UC and UD would lose messages in finding this out again.
	nextGroup int
	counts    queue.Counts

	// These belong to the poller's goroutine.
	spare   sys.FD // This makes room to tell a peer that there is none.
	unheard int    // So many connections are accepted, and have not greeted.
	closing bool

	timers    timers
	audiences audiences
}

// NewNode makes a node, which claims nothing yet. The goroutine that waits on
// the poller must also call Tick, and Poll after each wait.
func NewNode(config Config) (*Node, error) {
	n := &Node{
		Config: config, audiences: audiences{groups: map[provider.GID]*audience{}}, endLife: func() {}, spare: sys.NoFD,
		qps: map[provider.QPN]*QP{}, dialed: map[blockID][]*outConn{}, peers: map[sys.SealedFile]*peer{}, refusing: map[blockID]error{},
	}
	file := sys.NoFD // That gives a bell that nobody rings.
	if files, err := config.Regions.Files(); err == nil {
		n.files, file = files, files[0]
	} else {
		n.Refuse = true
	}
	page, err := space.Map(file, 0, bellSize)
	if err != nil {
		return nil, err
	}
	n.bellMap, n.bell = page, shared.At[bell](page)
	rand.Read(n.bell.secret[:])
	n.bell.secretAt = shared.Addr(n.bell.secret[:])
	if !n.Refuse {
		n.endLife = n.bell.life.Keep()
	}
	n.keepSpare()
	return n, nil
}

func (n *Node) keepSpare() {
	if n.spare == sys.NoFD && !n.closing {
		n.spare = sys.Spare()
	}
}

// Counts returns what the node has counted for no QP.
func (n *Node) Counts() queue.Counts {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.counts
}

func (n *Node) count(c queue.Counter, times int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.counts[c] += uint64(times)
}

// Close ends the node. Its QPs must be closed, and the poller's goroutine gone.
// Afterwards only Counts, and what pollers and sleepers call, may be called.
func (n *Node) Close() {
	// A peer that is not accepted would take the end for a death.
	for i := 0; i < closingRounds && n.Poller.Dispatch() && n.isDialed(); i++ {
	}
	n.closing = true
	n.audiences.close()
	for _, b := range n.blocks {
		b.close()
	}
	for c := range n.conns {
		c.close()
	}
	n.ringing.Lock()
	defer n.ringing.Unlock()
	n.retired = true
	n.endLife()
	space.Retire(n.bellMap)
	n.spare.Close()
}

// closingRounds bounds the work of Close, while new peers keep coming.
const closingRounds = 1024

// isDialed reports whether a peer waits to be accepted or heard.
func (n *Node) isDialed() bool {
	return n.unheard > 0 || slices.ContainsFunc(n.blocks, func(b *block) bool { return b.socket.Waiting() })
}
