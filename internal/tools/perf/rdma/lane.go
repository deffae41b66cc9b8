package rdma

import (
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// lane is a QP, with its prebuilt requests and its counts.
type lane struct {
	qp    *verbs.QP
	index int
	peer  perftest.Key
	ah    *verbs.AH

	sends    []verbs.SendWR // They are one list, or a request for each slot.
	nextSend int
	advance  int // It is 1 if each message takes the next slot, and else 0.
	cqMod    spec.Count

	// These count from the QP's first request.
	posted    spec.Count
	signalled spec.Count // This was the last request to ask for a completion.
	completed spec.Count
	signalAt  spec.Count // This will be the next.
	end       spec.Count // This is the round's last.
	begin     spec.Count // So many came before the round.

	receives    []verbs.RecvWR // They are a ring that goes round the slots.
	nextReceive int
	owed        int        // So many receives are consumed and not yet reposted.
	reposted    spec.Count // So many were posted so far, which is the depth more than were consumed.
	roundStart  spec.Count // It is what reposted was when the round began.

	credit spec.Count // posted may not pass it.
	shown  []byte     // The peer reads reposted here, if it must.
}

// A request's ID holds its lane. That of a send which frees room holds, above
// that, how many the lane has posted.
const (
	laneBits = 16
	laneMask = 1<<laneBits - 1
)

// receiveList is the most receives that are posted in one call.
const receiveList = 64

func (q *queues) buildReceives(l *lane) {
	l.receives = make([]verbs.RecvWR, roundUp(receiveList, q.layout.slots))
	for i := range l.receives {
		slot := q.mr.SGE(q.layout.exposed(l.index, i%q.layout.slots), q.layout.stride)
		l.receives[i] = verbs.RecvWR{ID: uint64(l.index), SGL: []verbs.SGE{slot}}
	}
}

func (q *queues) buildSends(l *lane, size int) {
	n := q.opts.PostList
	if q.layout.slots > 1 {
		n, l.advance = q.layout.slots, 1
	}
	l.sends, l.cqMod = make([]verbs.SendWR, n), spec.Count(q.cqMod)
	qkey := l.qp.Endpoint().QKey // Both ends have the same.
	for i := range l.sends {
		slot := i * l.advance
		wr := verbs.SendWR{
			ID: uint64(l.index), Op: q.opts.Test.Verb.Traits().Op, Flags: verbs.FlagUnsignaled, Add: 1,
			Remote: verbs.RemoteBuffer{Addr: l.peer.Addr, Length: size, Key: l.peer.RKey},
			AH:     l.ah, QPN: l.peer.QPN, QKey: qkey,
		}
		if q.opts.Test.Verb != spec.Atomic { // Atomics all add to one word.
			wr.Remote.Addr += uint64(slot * q.layout.stride)
		}
		if at := q.layout.local(l.index, slot); size <= q.inline {
			wr.Inline = q.mr.Bytes()[at : at+size]
		} else {
			wr.SGL = []verbs.SGE{q.mr.SGE(at, size)}
		}
		// post signals only at the end of a list.
		if q.cqMod < q.opts.PostList && (i+1)%q.cqMod == 0 {
			wr.Flags = 0
		}
		l.sends[i] = wr
	}
}

// limit lets the lane post n more requests, and has the last one signalled.
func (l *lane) limit(n spec.Count) {
	l.end = l.posted + n
	l.signalAt = min(l.signalled+l.cqMod, l.end)
}

// post posts the next n requests, for which the queue must have room.
func (l *lane) post(n int) error {
	list := l.sends[l.nextSend : l.nextSend+n]
	l.nextSend += n * l.advance
	l.posted += spec.Count(n)
	if l.posted < l.signalAt {
		_, err := l.qp.PostSend(list...)
		return err
	}
	last := &list[n-1]
	id, flags := last.ID, last.Flags
	last.ID, last.Flags = id|uint64(l.posted)<<laneBits, 0
	_, err := l.qp.PostSend(list...)
	last.ID, last.Flags = id, flags
	l.signalled, l.signalAt = l.posted, min(l.posted+l.cqMod, l.end)
	return err
}

// repost fills the receive queue again.
func (l *lane) repost() error {
	for l.owed > 0 {
		list := l.receives[l.nextReceive:min(l.nextReceive+l.owed, len(l.receives))]
		if _, err := l.qp.PostRecv(list...); err != nil {
			return err
		}
		l.owed -= len(list)
		l.reposted += spec.Count(len(list))
		l.showCredit()
		l.nextReceive += len(list)
		if l.nextReceive == len(l.receives) {
			l.nextReceive = 0
		}
	}
	return nil
}
