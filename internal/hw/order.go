package hw

import "github.com/weft/weft/internal/provider"

// A send queue's requests complete in the order of their posting. So with the quirk overtakesReads
// early completions are held back here. For that the device must report every read.

// held marks a slot whose request has succeeded, and waits for its turn.
const held provider.SendFlags = 1 << 5

// completeInTurn notes a request's success, and ends all that no read is still before.
// It needs the CQ's lock.
func (c *cq) completeInTurn(q *qp, done uint32) {
	s := &q.send
	s.at(done).Flags |= held
	for position := s.head.Load(); position != s.tail.Load(); position++ {
		if w := s.at(position); w.Flags&held != 0 {
			c.completeSend(q, position, provider.StatusSuccess, 0, 0)
		} else if w.Flags&(provider.SendSignaled|hidden) != 0 {
			return
		}
	}
}

// flushBefore ends a failed QP's requests before a position. It needs the CQ's lock.
func (c *cq) flushBefore(q *qp, before uint32) {
	for position := q.send.head.Load(); position != before; position++ {
		if q.send.at(position).Flags&provider.SendSignaled != 0 { // The others may have succeeded.
			c.completeSend(q, position, provider.StatusFlushed, 0, 0)
		}
	}
	c.retire(q, before)
}
