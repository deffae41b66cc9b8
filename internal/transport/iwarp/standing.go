package iwarp

import (
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// Explain implements queue.ExplainingTransport.
func (c *Conn) Explain(s *queue.Standing) {
	s.Local, s.Peer = c.qp.stream.Addrs()
	s.Postponed = c.responder.postponed && !c.responder.byResponse || c.responder.replyWaits
	switch requests := c.requester.queue; {
	case c.held() && requests.Unsent():
		s.Add(queue.WaitsForReady, "on iWARP the end that dialled must send first")
	case c.sender.blocked:
		s.Add(queue.WaitsForSocket, "")
	case requests.Busy() && !requests.AwaitsGPU():
		s.Add(queue.WaitsForAnswer, "")
	}
}

// TryCounts is Counts, unless the lock stays held.
func (h *Host) TryCounts(o *shared.Onlooker) (counts queue.Counts, ok bool) {
	if !o.Try(h.mu.TryLock) {
		return counts, false
	}
	defer h.mu.Unlock()
	return h.counts, true
}
