package shm

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// Explain implements queue.ExplainingTransport.
func (q *QP) Explain(s *queue.Standing) {
	if q.onWire {
		if wire, explains := q.wire.(queue.ExplainingTransport); explains {
			wire.Explain(s)
		}
		return
	}
	if !q.connected {
		return
	}
	s.PeerIsHere = true
	s.Postponed = slices.ContainsFunc(q.in, func(l *inLane) bool { return l.postponed })
	l := q.out
	if l != nil {
		s.PeerProcess = l.conn.socket.Peer()
	}
	switch {
	case q.peerLost:
		s.Add(queue.WaitsForGone, q.problem.Error())
	case !q.requester.Busy():
	case l == nil && q.problem != nil:
		s.Add(queue.WaitsForReady, q.problem.Error())
	case l.wasOpened():
		l.explain(s)
	case l != nil:
		s.Add(queue.WaitsForAnswer, "")
	}
}

func (l *outLane) explain(s *queue.Standing) {
	switch holdup := verdict(l.header.holdup.Load()); {
	case l.verdict().mayPass():
		s.Add(queue.WaitsForReady, l.verdict().Error())
	case holdup == waitsForReceive:
		s.Add(queue.WaitsForReceive, "")
	case holdup == later:
		s.Add(queue.WaitsForSlow, "")
	case l.silent >= queue.LongSilence:
		s.Add(queue.WaitsForAnswer, fmt.Sprintf("silent for %v", l.silent.Round(TickPeriod)))
	}
}

// showHoldup tells the requester, for its Explain, why its slots lie.
func (l *inLane) showHoldup(why verdict) {
	if why == done && l.ackHeld {
		why = later
	}
	if why != l.holdup {
		l.holdup = why
		l.header.holdup.Store(uint32(why))
	}
}

// CountDirect implements queue.BypassedTransport.
func (q *QP) CountDirect() {
	for _, l := range q.in {
		l.countDirect()
	}
}

// mostCounted is more than any lane moves between two looks: a petabyte.
const mostCounted = 1 << 50

// countDirect adds the requester's counts to the pair's. The requester may write anything there, so
// a count that goes back or leaps is ignored, and nothing but counters depends on them.
func (l *inLane) countDirect() {
	for i, counter := range directCounters {
		now := l.header.direct[i].Load()
		if gain := now - l.counted[i]; gain < mostCounted {
			l.qp.pair.CountMany(counter, int(gain))
		}
		l.counted[i] = now
	}
}

// TryCounts is Counts, unless the lock stays held.
func (n *Node) TryCounts(o *shared.Onlooker) (counts queue.Counts, ok bool) {
	if !o.Try(n.mu.TryLock) {
		return counts, false
	}
	defer n.mu.Unlock()
	return n.counts, true
}
