package queue

import (
	"net/netip"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// Reason is a kind of thing that holds a pair up. The names are those of docs/inspect.md.
type Reason string

// The reasons.
const (
	WaitsForReceive Reason = "peer_receive"
	WaitsForStopped Reason = "peer_stopped"
	WaitsForReady   Reason = "peer_not_ready"
	WaitsForGone    Reason = "peer_gone"
	WaitsForSlow    Reason = "peer_slow"
	WaitsForAnswer  Reason = "no_answer"
	WaitsForRepair  Reason = "loss"
	WaitsForSocket  Reason = "socket_full"
	WaitsForPost    Reason = "own_receive"
	WaitsForOwnSlow Reason = "own_slow"
	WaitsForPoll    Reason = "cq_full"
	WaitsForFence   Reason = "fence"
	WaitsForReads   Reason = "read_depth"
	WaitsForResume  Reason = "drained"
	WaitsForGPU     Reason = "gpu"
)

// Wait is one thing that holds a pair up.
type Wait struct {
	Reason Reason
	Detail string // It never has a key, or an address of data.
}

// LongSilence is the least silence of a peer that is a Wait.
const LongSilence = 20 * time.Millisecond

// Fill says how full a queue is.
type Fill struct{ Used, Depth int }

// Standing is a pair at one moment, for people to see.
type Standing struct {
	State           provider.State
	Sends, Receives Fill
	SendCQ, RecvCQ  Fill
	HasSRQ          bool   // Receives is then the SRQ's.
	Cause           string // This says why requests were last flushed.
	Waits           []Wait
	Postponed       bool // The transport holds a peer's request that has had the verdict Later.

	// Only iWARP has the ports, and Local.
	Local, Peer netip.AddrPort
	PeerQP      provider.QPN
	PeerIsHere  bool // A process of this host holds PeerQP.
	PeerProcess sys.Process
}

// Add notes a wait.
func (s *Standing) Add(reason Reason, detail string) {
	s.Waits = append(s.Waits, Wait{reason, detail})
}

// ExplainingTransport is a Transport that has a peer.
type ExplainingTransport interface {
	// Explain adds what it knows of the peer, and what it waits for. It changes nothing.
	Explain(*Standing)
}

// Look calls see under the pair's lock, unless that stays held, and reports whether it did.
func (q *QP) Look(o *shared.Onlooker, see func(Standing)) bool {
	if !o.Take(&q.lock) {
		return false
	}
	defer q.lock.Unlock()
	see(q.standing(o))
	return true
}

func (q *QP) standing(o *shared.Onlooker) Standing {
	s := Standing{
		State: q.attr.State, Sends: q.requester.sq.fill(), Receives: q.responder.rq.fill(),
		SendCQ: q.config.SendCQ.fill(), RecvCQ: q.config.RecvCQ.fill(), HasSRQ: q.config.SRQ != nil,
	}
	if srq := q.config.SRQ; srq != nil && o.Take(&srq.lock) {
		s.Receives = srq.ring.fill()
		srq.lock.Unlock()
	}
	if q.cause != nil {
		s.Cause = *q.cause
	}
	if dest := q.attr.Route.Dest; q.Type().Connected() && dest != (provider.GID{}) {
		s.Peer, s.PeerQP = netip.AddrPortFrom(dest.Addr(), 0), q.attr.DestQPN
	}
	if !q.Receiving() {
		return s
	}
	if t, explains := q.transport.(ExplainingTransport); explains {
		t.Explain(&s)
	}
	q.requester.explain(&s)
	if q.responder.starved && q.Type().Reliable() {
		s.Add(WaitsForPost, "")
	}
	if s.Postponed || q.responder.Landing() {
		s.Add(WaitsForOwnSlow, "")
	}
	if s.SendCQ.IsFull() || s.RecvCQ.IsFull() {
		s.Add(WaitsForPoll, "")
	}
	return s
}

// explain says which copy, or which rule of mayStart, keeps a request back.
func (r *Requester) explain(s *Standing) {
	switch w, attr := r.sq.at(r.next), &r.pair.attr; {
	case r.AwaitsGPU():
		s.Add(WaitsForGPU, "")
	case !r.Unsent():
	case r.started:
	case attr.State == provider.StateSQD:
		s.Add(WaitsForResume, "")
	case w.Flags&provider.SendFence != 0 && r.awaitsFetch():
		s.Add(WaitsForFence, "")
	case w.Op.Fetches() && r.fetching >= int(attr.MaxReadsOut):
		s.Add(WaitsForReads, "")
	}
}

// IsFull reports whether the queue exists, and has no room.
func (f Fill) IsFull() bool { return f.Depth > 0 && f.Used >= f.Depth }

func (r *ring[T]) fill() Fill { return Fill{int(r.tail - r.head), r.depth} }

func (c *CQ) fill() Fill {
	if c == nil {
		return Fill{}
	}
	size := c.Size()
	return Fill{min(c.Pending(), size), size}
}

// Fault says why the pair has last failed, unless its owner asked for that.
func (p *Pair) Fault() string {
	if p.fault == nil {
		return ""
	}
	return *p.fault
}
