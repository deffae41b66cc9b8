package hw

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// A device says nothing of most requests. So their bytes are added up as they are posted, and those
// of the outstanding ones are taken off when the count is read.

// payload is the bytes of some requests, by their direction.
type payload struct{ sent, fetched uint64 }

// add takes a request off if times is -1.
func (p *payload) add(w *provider.SendWR, times int) {
	bytes := uint64(times * w.Length)
	if w.Op.Fetches() {
		p.fetched += bytes
	} else {
		p.sent += bytes
	}
}

// intake counts the receives that have succeeded.
type intake struct{ messages, bytes uint64 }

// seen has the counts of the last look that got their locks.
type seen struct {
	head  uint32
	ended uint64 // This is head, as a count that does not wrap.
	payload
	intake
}

// countSends needs the send queue's lock.
func (q *qp) countSends(head uint32) {
	s := &q.send
	q.seen.ended += uint64(head - q.seen.head)
	q.seen.head, q.seen.payload = head, s.posted
	for position := head; position != s.tail.Load(); position++ {
		q.seen.payload.add(s.at(position), -1)
	}
}

func (q *qp) countReceives(o *shared.Onlooker) {
	if o.Take(&q.recvCQ.lock) {
		q.seen.intake = q.received
		q.recvCQ.lock.Unlock()
	}
}

func (s *seen) counters() provider.Counters {
	counts := queue.Counts{
		queue.CountSent: s.ended, queue.CountBytesSent: s.sent, queue.CountBytesRead: s.fetched,
		queue.CountReceived: s.messages, queue.CountBytesReceived: s.bytes,
	}
	return counts.NamedUnlessZero()
}
