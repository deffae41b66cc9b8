package shm

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

const (
	// turnBytes is about how much a lane moves before its pair's lock is released.
	turnBytes = 1 << 20
	// holdTime is how long a UC or UD message waits for a receive, if it follows
	// one that found a receive. Memory is far faster than a wire, and a burst would
	// otherwise outrun a program that posts its receives again as they complete.
	holdTime = 2 * TickPeriod
)

// inLane is the responder's end of a lane.
type inLane struct {
	lane
	next    atomic.Uint32 // So many slots are consumed. Pollers peek at it.
	rested  atomic.Uint32 // This is not zero if a poller has found nothing since the last message.
	slipDue atomic.Uint32 // This is not zero if a poller has just caught up with a stream.
	conn    *inConn
	offer   offer
	source  mem.Cursor // This looks into the requester's arena.
	// longest is the longest request that both ends would cut into the same packets.
	longest uint32

	flowing    bool // The last message that needed a receive found one.
	stalled    bool // The next slot waits for a receive.
	postponed  bool // It has had the verdict Later.
	ackHeld    bool // The responder is Landing, so the requester has not been told of next.
	owesNotice bool // C has acknowledged slots, and the requester must be told.
	stalledFor time.Duration
	holdup     verdict              // The header has this.
	counted    [directCounts]uint64 // The pair has counted so much of the header's.
}

func (q *QP) attach(c *inConn, i laneIndex, gen generation, o *offer) *inLane {
	l := &inLane{lane: lane{qp: q, index: i, gen: gen, peerBell: c.peer.Load().bell}, conn: c, offer: *o, source: mem.Cursor{View: c.peer.Load().view}, longest: 1<<32 - 1}
	c.segment.fill(&l.lane, int(o.slots))
	if mtu := uint32(q.pair.Attr().MTU); q.pair.Type() != provider.UD && mtu != o.mtu {
		l.longest = min(mtu, o.mtu)
	}
	q.in = append(q.in, l)
	l.header.verdict.Store(0)
	l.header.pd.Store(uint32(q.requester.PD()))
	l.grant()
	return l
}

// grant tells the requester what it may do without asking.
func (l *inLane) grant() {
	access := uint32(admitted)
	if l.longest > provider.MaxMessage && !l.qp.responder.MustSeeAll() {
		access |= uint32(l.qp.responder.Grants())
	}
	l.header.access.Store(access)
}

// ready is a poller's peek.
func (l *inLane) ready() bool {
	next := l.next.Load()
	return l.slot(next).seq.Load() == next+1
}

func (l *inLane) ended() bool {
	l.qp.pair.Lock()
	defer l.qp.pair.Unlock()
	return l.gone
}

func (l *inLane) poll() {
	l.qp.pair.Lock()
	l.turn()
	l.qp.pair.Unlock()
}

func (l *inLane) turn() {
	switch {
	case l.gone:
	case l.conn.dead.Load():
		l.drain()
	default:
		l.serve()
	}
	// An acknowledgement was written before the reply that follows it, and programs expect their
	// completions in that order. So it is looked for last, and the pair publishes it first.
	if q := l.qp; q.out != nil && q.out.ready() {
		q.Collect()
	}
}

// serve gives the lane one turn.
func (l *inLane) serve() {
	closed := l.header.closed.Load() == l.gen
	if closed && l.stalled && l.qp.reliable {
		l.end(halted)
		return
	}
	if !l.active {
		l.active = true
		l.qp.keepTime()
	}
	more := l.consume()
	switch {
	case l.gone:
	case l.stalled, l.postponed:
		l.header.answers.Add(1)
		l.qp.node.hotIn.leave(&l.lane, &l.header.requestsHot) // Resume rings the doorbell.
		if closed && l.qp.reliable {
			l.end(halted)
		}
	case closed && !more:
		l.end(halted)
	default:
		if l.hot == 0 {
			l.qp.node.hotIn.enter(l, &l.lane, &l.header.requestsHot)
		}
		if more && (l.hot == 0 || closed) {
			l.conn.remind(l.index)
		} else if more {
			l.qp.node.rouse()
		}
	}
}

// drain delivers what can be delivered now, and ends the lane.
func (l *inLane) drain() {
	for turns := 0; !l.gone && turns < maxSlots; turns++ {
		more := l.consume()
		if l.stalled && !l.qp.reliable && !l.gone {
			l.giveUp()
		} else if !more {
			break
		}
	}
	if !l.gone {
		l.end(halted)
	}
}

// consume carries out a batch of slots, and reports whether more may wait.
func (l *inLane) consume() (more bool) {
	first, wasStalled := l.next.Load(), l.stalled
	next, moved := first, 0
	var flags slotFlags
	var result verdict
	for l.qp.pair.Receiving() {
		if !l.stalled && !l.postponed && l.qp.datagrams == nil {
			var short slotFlags
			next, short = l.consumeShort(next, first+queue.Batch)
			flags |= short
		}
		s := l.slot(next)
		if s.seq.Load() != next+1 {
			break
		}
		more = next-first == queue.Batch || moved >= turnBytes
		if more {
			break
		}
		f, size := s.flags, s.size
		if f&slotEmpty == 0 {
			result = l.execute(s, f, size)
			l.postponed = result == later
			if result == waitsForReceive {
				result = l.starve()
			}
			if result != done {
				break
			}
			l.stalled, wasStalled = false, false
		}
		next++
		flags |= f
		moved += int(size)
		if size >= chunkSize { // The requester can fill this room while we go on.
			l.acknowledge(next, flags)
			flags = 0
		}
	}
	if l.stalled && !wasStalled || l.postponed && next != first { // The slot with slotNotify may lie behind this one.
		flags |= slotNotify
	}
	if next != first || flags != 0 {
		l.acknowledge(next, flags)
	}
	l.showHoldup(result)
	if result > waitsForReceive && result != later {
		l.end(result)
	}
	return more
}

func (l *inLane) acknowledge(next uint32, flags slotFlags) {
	shared.StorePlain(&l.next, next)
	if l.qp.responder.Landing() {
		l.ackHeld = true
		return
	}
	shared.StoreRelease(&l.header.consumed, next)
	if flags&slotNotify != 0 {
		l.conn.notify(l.index, &l.header.acksHot)
	}
}

// execute hands a slot to the responder. The requester can change the slot meanwhile, so each
// field is read once.
func (l *inLane) execute(s *slot, flags slotFlags, size uint32) verdict {
	q := l.qp
	k := queue.Packet{
		Op: s.op, First: flags&slotFirst != 0, Last: flags&slotLast != 0, Solicited: flags&slotSolicited != 0,
		Imm: s.imm, SrcQPN: l.offer.src, Target: s.target,
	}
	k.QKey = provider.QKey(k.Target.Key)
	if k.Op == provider.OpFlush {
		k.Flush = provider.FlushOf(k.Imm, k.Target.Length)
	} else if k.First && k.Target.Length > l.longest {
		return verdict(q.responder.Reject(queue.WrongMTU))
	}
	ref := shared.At[reference](s.body[:])
	switch at := ref.at; {
	case flags&slotGPU != 0 && q.pair.Type() == provider.RC:
		return l.executeGPU(s, &k)
	case flags&(slotRing|slotPull) == 0 && size <= inlineSize:
		k.Data = s.body[:size]
	case flags&slotRing != 0 && at <= payloadSize && uint64(size) <= payloadSize-at:
		k.Data = l.payload[at:][:size]
		k.CompareAdd, k.Swap = ref.compareAdd, ref.swap
		k.SRQN = ref.srq
	case flags&slotPull != 0 && size <= turnBytes && !k.Op.Fetches():
		return l.pull(&k, provider.SGE{Addr: at, Length: size, Key: ref.key})
	default:
		q.pair.Count(queue.DropCorrupt)
		if q.reliable {
			q.pair.Break("the peer's shared memory is corrupt")
		}
		return corrupt
	}
	result := verdict(q.responder.Respond(&k))
	if result == done && k.Last && k.Op.TakesReceive() {
		l.flowing = true
	}
	return result
}

// pull copies a payload straight from the requester's region. The message ends only if that is
// still on offer after the copy: once a request has been flushed, its buffer is its program's again.
func (l *inLane) pull(k *queue.Packet, from provider.SGE) verdict {
	responder := l.qp.responder
	onOffer := func() bool { return l.source.View.StillRegistered(from.Key) && l.header.closed.Load() != l.gen }
	k.Data = l.source.Find(l.offer.pd, from, 0)
	if k.Data == nil {
		k.Data = l.source.View.Copy(l.offer.pd, from)
	}
	if k.Data == nil || !onOffer() {
		return sourceGone
	}
	last := k.Last
	k.Last = false
	var result verdict
	faulted := !shared.Guard(func() { result = verdict(responder.Respond(k)) })
	if faulted || result == done && !onOffer() {
		return sourceGone
	}
	if last && result == done {
		k.First, k.Last = false, true
		k.Data = nil
		return verdict(responder.Respond(k))
	}
	return result
}

// starve deals with a message that finds no receive.
func (l *inLane) starve() verdict {
	q := l.qp
	if !q.reliable && !l.flowing {
		q.responder.Drop(queue.DropNoReceive)
		return done
	}
	if !l.stalled {
		l.stalled, l.stalledFor = true, -TickPeriod // The next tick comes early.
		if q.reliable {
			q.pair.Count(queue.CountRNRWaits)
		}
	}
	if q.reliable && l.rnrRetries() == 0 {
		return noReceive
	}
	return waitsForReceive
}

// rnrRetries returns the requester's count, which it may change while it is drained.
func (l *inLane) rnrRetries() uint32 { return atomic.LoadUint32(&l.header.rnrRetries) }

// giveUp makes an unreliable lane drop messages until one finds a receive.
func (l *inLane) giveUp() { l.flowing, l.stalled = false, false }

// tick reports whether the lane needs more ticks.
func (l *inLane) tick(elapsed time.Duration) bool {
	if l.postponed || l.ackHeld {
		l.header.answers.Add(1)
		return true
	}
	if l.stalled {
		l.tickStalled(elapsed)
		return true
	}
	if l.active {
		l.active = false
		return true
	}
	if l.qp.node.hotIn.leave(&l.lane, &l.header.requestsHot) && l.ready() {
		l.serve()
		return true
	}
	return false
}

func (l *inLane) tickStalled(elapsed time.Duration) {
	l.header.answers.Add(1)
	l.stalledFor += min(elapsed, TickPeriod-min(l.stalledFor, 0))
	retries := time.Duration(l.rnrRetries())
	switch {
	case !l.qp.reliable && l.stalledFor >= holdTime:
		l.giveUp()
		l.serve()
	case l.qp.reliable && retries < provider.RNRForever && l.stalledFor >= retries*l.qp.pair.Attr().RNRTimer.Duration():
		at := l.next.Load()
		l.serve()
		if l.stalled && !l.postponed && !l.gone && l.next.Load() == at {
			l.end(noReceive)
		}
	}
}

// end detaches the lane, and tells the requester why.
func (l *inLane) end(why verdict) {
	q, h := l.qp, l.header
	why = l.land(why)
	q.node.hotIn.leave(&l.lane, &h.requestsHot)
	q.in = slices.DeleteFunc(q.in, func(other *inLane) bool { return other == l })
	l.gone = true
	l.source.Release()
	q.responder.Abandon()
	h.access.Store(0)
	l.countDirect()
	if h.busy.Load() == l.gen {
		q.lingering = append(slices.DeleteFunc(q.lingering, (*inLane).quiet), l)
	}
	h.verdict.Store(uint32(why))
	h.ended.Store(l.gen)
	l.conn.notify(l.index, nil)
	l.conn.remind(l.index) // The connection forgets the lane under scan, which cannot be taken here.
}

// quiet reports whether the requester of an ended lane has left our memory alone.
func (l *inLane) quiet() bool { return l.header.busy.Load() != l.gen || l.conn.dead.Load() }
