package shm

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

// A connected QP that cannot have a lane takes the wire, whatever the reason, and tells its peer by a
// notice. A requester moves only while the responder has seen none of its requests, and a QP on the
// wire refuses new lanes. So the two agree, unless one direction was already at work: that one stays.

// Detour opens the wire for a QP's pair, or returns it again. With requests unset it only answers the
// peer's. It runs under the pair's lock.
type Detour func(source provider.GID, attr *provider.QPAttr, requests bool) (queue.Transport, error)

// detour is a connected QP's use of the wire.
type detour struct {
	wire      queue.Transport // This is nil until either direction needs it.
	onWire    bool            // The QP's own requests take it.
	noticeDue bool

	// A peer that is reset forgets a notice, or remembers one too long. So the notice is repeated,
	// ever more rarely, until the first request on the wire completes.
	first      queue.Seq
	unanswered time.Duration
	repeatAt   time.Duration
}

// firstRepeat leaves room for several notices within the wire's least patience.
const firstRepeat = 5 * TickPeriod

// noLane is an error after which a requester takes the wire.
type noLane struct{ error }

func isNoLane(err error) bool {
	_, is := errors.AsType[noLane](err)
	return is
}

// errPeerOnWire is the reason of a QP that follows its peer.
var errPeerOnWire = noLane{errors.New("its QP has taken the wire")}

// takeWire moves the QP's own requests to the wire.
func (q *QP) takeWire(attr *provider.QPAttr, why error) error {
	q.detach(q.out)
	q.requester.Rewind(fmt.Sprintf("shared memory could not be had with the peer: %v", why))
	wire, err := q.Detour(q.gid, attr, true)
	if err != nil {
		return fmt.Errorf("shared memory cannot be had with the peer (%v), and neither can the wire: %w", why, err)
	}
	q.detour = detour{wire: wire, onWire: true, noticeDue: why != errPeerOnWire, first: q.requester.Completed(), repeatAt: firstRepeat}
	q.sendNotice(attr.DestQPN)
	return nil
}

// fallBack is takeWire for a QP past Connect.
func (q *QP) fallBack(why error) {
	if err := q.takeWire(q.pair.Attr(), why); err != nil {
		q.losePeer(err)
	}
}

// sendNotice holds a descriptor only for a moment, since those may be what is lacking.
func (q *QP) sendNotice(to provider.QPN) {
	if !q.noticeDue {
		return
	}
	socket, err := sys.Dial(blockOf(to).name())
	if err == nil {
		err = socket.Send(greeting{Kind: notice, Src: q.pair.Number(), Dst: to}.encode())
		socket.Close()
	}
	q.noticeDue = err != nil && !errors.Is(err, syscall.EPIPE) // That is the answer of a peer that uses only the wire.
}

// transmitOnWire is Transmit, after takeWire.
func (q *QP) transmitOnWire() {
	q.wire.Transmit()
	if q.noticeDue || q.awaitsFirstAnswer() {
		q.keepTime()
	}
}

func (q *QP) awaitsFirstAnswer() bool {
	return q.requester.Busy() && q.requester.Completed() == q.first
}

// tickOnWire reports whether the QP needs more ticks.
func (q *QP) tickOnWire(elapsed time.Duration) (again bool) {
	if q.awaitsFirstAnswer() {
		q.unanswered += elapsed
	}
	if q.unanswered >= q.repeatAt {
		q.noticeDue = true
		q.repeatAt *= 2
	}
	q.sendNotice(q.pair.Attr().DestQPN)
	return q.awaitsFirstAnswer() || q.noticeDue && q.requester.Busy()
}

// heedNotice prepares a QP for requests that come by the wire.
func (n *Node) heedNotice(g greeting) {
	q := n.find(g.Dst)
	if q == nil {
		return
	}
	pair := q.pair
	pair.Lock()
	defer pair.Unlock()
	var err error
	switch {
	case !q.connected:
		q.noticeFrom = g.Src
	case q.wire != nil || g.Src != pair.Attr().DestQPN:
	case !q.peerLost && !q.out.wasOpened():
		err = q.takeWire(pair.Attr(), errPeerOnWire)
		if err == nil {
			q.Transmit()
		}
	default:
		q.wire, err = q.Detour(q.gid, pair.Attr(), false)
	}
	if err != nil {
		pair.Break(fmt.Sprintf("%v cannot share memory with this process: %v", q.peer(), err))
	}
}
