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
// notice. A requester moves only while the responder has seen none of its requests, and a port on the
// wire refuses new lanes. So the two agree, unless one direction was already at work: that one stays.

// Detour opens the wire for a port's pair, or returns it again. With requests unset it only answers the
// peer's. It runs under the pair's lock.
type Detour func(source provider.GID, attr *provider.QPAttr, requests bool) (queue.Link, error)

// detour is a connected port's use of the wire.
type detour struct {
	wire      queue.Link // nil until either direction needs it
	onWire    bool       // the port's own requests take it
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

// errPeerOnWire is the reason of a port that follows its peer.
var errPeerOnWire = noLane{errors.New("its QP has taken the wire")}

// takeWire moves the port's own requests to the wire.
func (p *Port) takeWire(attr *provider.QPAttr, why error) error {
	if p.out != nil {
		p.detach(p.out)
	}
	p.pair.Rewind(fmt.Sprintf("shared memory could not be had with the peer: %v", why))
	wire, err := p.Detour(p.gid, attr, true)
	if err != nil {
		return fmt.Errorf("shared memory cannot be had with the peer (%v), and neither can the wire: %w", why, err)
	}
	p.detour = detour{wire: wire, onWire: true, noticeDue: why != errPeerOnWire, first: p.pair.Completed(), repeatAt: firstRepeat}
	p.sendNotice(attr.DestQPN)
	return nil
}

// fallBack is takeWire for a port past Connect.
func (p *Port) fallBack(why error) {
	if err := p.takeWire(&p.pair.Attr, why); err != nil {
		p.doom(err)
	}
}

// sendNotice holds a descriptor only for a moment, since those may be what is lacking.
func (p *Port) sendNotice(to provider.QPN) {
	if !p.noticeDue {
		return
	}
	socket, err := sys.Dial(blockOf(to).name())
	if err == nil {
		err = socket.Send(greeting{Kind: notice, Src: p.pair.Number, Dst: to}.encode())
		socket.Close()
	}
	p.noticeDue = err != nil && !errors.Is(err, syscall.EPIPE) // which is the answer of a peer that uses only the wire
}

// transmitOnWire is Transmit, after takeWire.
func (p *Port) transmitOnWire() {
	p.wire.Transmit()
	if p.noticeDue || p.awaitsFirstAnswer() {
		p.keepTime()
	}
}

func (p *Port) awaitsFirstAnswer() bool { return p.pair.Busy() && p.pair.Completed() == p.first }

// tickOnWire reports whether the port needs more ticks.
func (p *Port) tickOnWire(elapsed time.Duration) (again bool) {
	if p.awaitsFirstAnswer() {
		p.unanswered += elapsed
	}
	if p.unanswered >= p.repeatAt {
		p.noticeDue = true
		p.repeatAt *= 2
	}
	p.sendNotice(p.pair.Attr.DestQPN)
	return p.awaitsFirstAnswer() || p.noticeDue && p.pair.Busy()
}

// heedNotice prepares a port for requests that come by the wire.
func (n *Node) heedNotice(g greeting) {
	n.mu.Lock()
	p := n.ports[g.Dst]
	n.mu.Unlock()
	if p == nil {
		return
	}
	pair := p.pair
	pair.Lock()
	defer pair.Unlock()
	var err error
	switch {
	case !p.connected:
		p.noticeFrom = g.Src
	case p.wire != nil || g.Src != pair.Attr.DestQPN:
	case !p.doomed && (p.out == nil || p.out.sent == nil):
		if err = p.takeWire(&pair.Attr, errPeerOnWire); err == nil {
			p.Transmit()
		}
	default:
		p.wire, err = p.Detour(p.gid, &pair.Attr, false)
	}
	if err != nil {
		pair.Break(fmt.Sprintf("%v cannot share memory with this process: %v", p.peer(), err))
	}
}
