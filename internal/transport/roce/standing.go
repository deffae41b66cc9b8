package roce

import (
	"fmt"
	"time"

	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// Explain implements queue.ExplainingTransport.
func (c *Conn) Explain(s *queue.Standing) {
	r := &c.recovery
	s.PeerIsHere, s.PeerProcess = r.vigil.location != Elsewhere, r.vigil.owner.Process
	s.Postponed = c.responder.isSlow()
	if !r.queue.Busy() {
		return
	}
	switch silence := c.qp.host.Now() - r.quietSince; {
	case c.out.fullSince != 0:
		s.Add(queue.WaitsForSocket, "")
	case c.out.sendError != nil:
		s.Add(queue.WaitsForAnswer, "packets cannot be sent: "+c.out.sendError.Error())
	case r.vigil.stalled:
		s.Add(queue.WaitsForStopped, "")
	case r.peerIsSlow && r.silence <= 2*mostRetry: // It answers each repeat with a sign of life.
		s.Add(queue.WaitsForSlow, "")
	case r.timeouts > 0 && silence >= queue.LongSilence:
		s.Add(queue.WaitsForAnswer, fmt.Sprintf("silent for %v and %d retries (%s)", silence.Round(10*time.Millisecond), r.timeouts, r.hint()))
	case c.requester.starved:
		s.Add(queue.WaitsForReceive, "")
	case r.losses > 0 || r.timeouts > 0:
		s.Add(queue.WaitsForRepair, "")
	}
}

// TryCounts is Counts, unless the lock stays held.
func (h *Host) TryCounts(o *shared.Onlooker) (counts queue.Counts, ok bool) {
	if !o.Try(h.mu.TryLock) {
		return counts, false
	}
	defer h.mu.Unlock()
	return h.withSockets(h.counts), true
}
