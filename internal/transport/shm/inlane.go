package shm

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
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
	next   atomic.Uint32 // slots consumed; pollers peek at it
	rested atomic.Uint32 // not zero if a poller has found nothing since the last message
	conn   *inConn
	offer  offer
	source mem.Cursor // in the requester's arena
	// longest is the longest request that both ends would cut into the same packets.
	longest uint32

	flowing    bool // the last message found a receive
	stalled    bool // the next slot waits for a receive
	stalledFor time.Duration
}

func (p *Port) attach(c *inConn, i laneIndex, gen generation, o *offer) *inLane {
	l := &inLane{lane: lane{port: p, index: i, gen: gen}, conn: c, offer: *o, source: mem.Cursor{View: c.peer.Load().view}, longest: 1<<32 - 1}
	c.segment.fill(&l.lane, int(o.slots))
	if mtu := uint32(p.pair.Attr.MTU); p.pair.Type != provider.UD && mtu != o.mtu {
		l.longest = min(mtu, o.mtu)
	}
	p.in = append(p.in, l)
	l.header.verdict.Store(0)
	l.header.pd.Store(uint32(p.pair.PD))
	l.grant()
	return l
}

// grant tells the requester what it may do without asking.
func (l *inLane) grant() {
	access := uint32(admitted)
	if l.longest > queue.MaxMessage {
		access |= uint32(l.port.pair.Grants())
	}
	l.header.access.Store(access)
}

// ready is a poller's peek.
func (l *inLane) ready() bool {
	next := l.next.Load()
	return l.slot(next).seq.Load() == next+1
}

func (l *inLane) ended() bool {
	l.port.pair.Lock()
	defer l.port.pair.Unlock()
	return l.gone
}

func (l *inLane) poll() {
	l.port.pair.Lock()
	l.turn()
	l.port.pair.Unlock()
}

func (l *inLane) turn() {
	p := l.port
	// An acknowledgement was written before the reply that follows it, and
	// programs expect their completions in that order.
	if p.out != nil && p.out.ready() {
		p.Collect()
	}
	switch {
	case l.gone:
	case l.conn.dead.Load():
		l.drain()
	default:
		l.serve()
	}
}

// serve gives the lane one turn.
func (l *inLane) serve() {
	closed := l.header.closed.Load() == l.gen
	if closed && l.stalled && l.port.reliable {
		l.end(uint32(halted))
		return
	}
	if !l.active {
		l.active = true
		l.port.keepTime()
	}
	more := l.consume()
	switch {
	case l.gone:
	case l.stalled:
		l.header.answers.Add(1)
		l.port.node.hotIn.leave(&l.lane, &l.header.requestsHot) // Resume rings the doorbell
		if closed && l.port.reliable {
			l.end(uint32(halted))
		}
	case closed && !more:
		l.end(uint32(halted))
	default:
		if l.hot == 0 {
			l.port.node.hotIn.enter(l, &l.lane, &l.header.requestsHot)
		}
		if more && (l.hot == 0 || closed) {
			l.conn.remind(l.index)
		} else if more {
			l.port.node.rouse()
		}
	}
}

// drain delivers what can be delivered now, and ends the lane.
func (l *inLane) drain() {
	for turns := 0; !l.gone && turns < maxSlots; turns++ {
		if more := l.consume(); l.stalled && !l.port.reliable && !l.gone {
			l.giveUp()
		} else if !more {
			break
		}
	}
	if !l.gone {
		l.end(uint32(halted))
	}
}

// consume carries out a batch of slots, and reports whether more may wait.
func (l *inLane) consume() (more bool) {
	pair := l.port.pair
	first := l.next.Load()
	next, moved, wasStalled := first, 0, l.stalled
	var flags slotFlags
	var verdict uint32
	for pair.Receiving() {
		if !l.stalled && l.port.datagrams == nil {
			var short slotFlags
			next, short = l.consumeShort(next, first+queue.Batch)
			flags |= short
		}
		s := l.slot(next)
		if s.seq.Load() != next+1 {
			break
		}
		if more = next-first == queue.Batch || moved >= turnBytes; more {
			break
		}
		f, size := s.flags, s.size
		if f&slotEmpty == 0 {
			if verdict = l.execute(s, f, size); verdict == uint32(queue.NoReceive) {
				verdict = l.starve()
			}
			if verdict != 0 {
				break
			}
			l.stalled, wasStalled = false, false
		}
		next++
		flags |= f
		moved += int(size)
		if size >= chunkSize { // the requester can fill this room while we go on
			l.acknowledge(next, flags)
			flags = 0
		}
	}
	if l.stalled && !wasStalled { // slotNotify is on the last slot of a batch, which may lie behind this one
		flags |= slotNotify
	}
	if next != first || flags != 0 {
		l.acknowledge(next, flags)
	}
	if verdict > uint32(queue.NoReceive) {
		l.end(verdict)
	}
	return more
}

func (l *inLane) acknowledge(next uint32, flags slotFlags) {
	sys.StorePlain(&l.next, next)
	sys.StoreRelease(&l.header.consumed, next)
	if flags&slotNotify != 0 {
		l.conn.notify(l.index, &l.header.acksHot)
	}
}

// execute hands a slot to the pair, and returns a queue.Verdict or a refusal. The
// requester can change the slot meanwhile, so each field is read once.
func (l *inLane) execute(s *slot, flags slotFlags, size uint32) uint32 {
	pair := l.port.pair
	k := queue.Packet{
		Op: s.op, First: flags&slotFirst != 0, Last: flags&slotLast != 0, Solicited: flags&slotSolicited != 0,
		Imm: s.imm, SrcQPN: l.offer.src, Target: s.target,
	}
	k.QKey = provider.QKey(k.Target.Key)
	if k.First && k.Target.Length > l.longest {
		return uint32(pair.Reject(queue.WrongMTU))
	}
	ref := sys.At[reference](s.body[:])
	switch at := ref.at; {
	case flags&(slotRing|slotPull) == 0 && size <= inlineSize:
		k.Data = s.body[:size]
	case flags&slotRing != 0 && at <= payloadSize && uint64(size) <= payloadSize-at:
		k.Data, k.CompareAdd, k.Swap = l.payload[at:][:size], ref.compareAdd, ref.swap
	case flags&slotPull != 0 && size <= turnBytes && !k.Op.Fetches():
		return l.pull(&k, provider.SGE{Addr: at, Length: size, Key: ref.key})
	default:
		pair.Counts[queue.DropCorrupt]++
		if l.port.reliable {
			pair.Break("the peer's shared memory is corrupt")
		}
		return uint32(corrupt)
	}
	verdict := pair.Respond(&k)
	l.flowing = l.flowing || verdict == queue.Done && k.Last
	return uint32(verdict)
}

// pull copies a payload straight from the requester's region. The message ends
// only if the requester still stands behind it after the copy: once it has been
// flushed, its buffer is its program's again.
func (l *inLane) pull(k *queue.Packet, from provider.SGE) uint32 {
	pair := l.port.pair
	stands := func() bool { return l.source.View.Stands(from.Key) && l.header.closed.Load() != l.gen }
	k.Data = l.source.Find(l.offer.pd, from, 0)
	if k.Data == nil {
		k.Data = l.source.View.Copy(l.offer.pd, from)
	}
	if k.Data == nil || !stands() {
		return uint32(sourceGone)
	}
	last := k.Last
	k.Last = false
	var verdict queue.Verdict
	if !sys.Guard(func() { verdict = pair.Respond(k) }) || verdict == queue.Done && !stands() {
		return uint32(sourceGone)
	}
	if last && verdict == queue.Done {
		k.First, k.Last, k.Data = false, true, nil
		verdict = pair.Respond(k)
	}
	return uint32(verdict)
}

// starve deals with a message that finds no receive. It returns NoReceive if the
// message is to wait.
func (l *inLane) starve() uint32 {
	pair := l.port.pair
	if !l.port.reliable && !l.flowing {
		pair.Drop(queue.DropNoReceive)
		return 0
	}
	if !l.stalled {
		l.stalled, l.stalledFor = true, -TickPeriod // the next tick comes early
		if l.port.reliable {
			pair.Counts[queue.CountRNRWaits]++
		}
	}
	if l.port.reliable && l.rnrRetries() == 0 {
		return uint32(noReceive)
	}
	return uint32(queue.NoReceive)
}

// rnrRetries returns the requester's count, which it may change while it is drained.
func (l *inLane) rnrRetries() uint32 { return atomic.LoadUint32(&l.header.rnrRetries) }

// giveUp makes an unreliable lane drop messages until one finds a receive.
func (l *inLane) giveUp() { l.flowing, l.stalled = false, false }

// tick reports whether the lane needs more ticks.
func (l *inLane) tick(elapsed time.Duration) bool {
	if l.stalled {
		l.tickStalled(elapsed)
		return true
	}
	if l.active {
		l.active = false
		return true
	}
	if l.port.node.hotIn.leave(&l.lane, &l.header.requestsHot) && l.ready() {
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
	case !l.port.reliable && l.stalledFor >= holdTime:
		l.giveUp()
		l.serve()
	case l.port.reliable && retries < provider.RNRForever && l.stalledFor >= retries*l.port.pair.Attr.RNRTimer.Duration():
		at := l.next.Load()
		if l.serve(); l.stalled && !l.gone && l.next.Load() == at {
			l.end(uint32(noReceive))
		}
	}
}

// end detaches the lane, and tells the requester why.
func (l *inLane) end(verdict uint32) {
	p, h := l.port, l.header
	p.node.hotIn.leave(&l.lane, &h.requestsHot)
	p.in = slices.DeleteFunc(p.in, func(other *inLane) bool { return other == l })
	l.gone = true
	l.source.Release()
	p.pair.Abandon()
	h.access.Store(0)
	if h.busy.Load() == l.gen {
		p.lingering = append(slices.DeleteFunc(p.lingering, (*inLane).quiet), l)
	}
	h.verdict.Store(verdict)
	h.ended.Store(l.gen)
	l.conn.notify(l.index, nil)
	l.conn.remind(l.index) // the connection forgets the lane under scan, which cannot be taken here
}

// quiet reports whether the requester of an ended lane has left our memory alone.
func (l *inLane) quiet() bool { return l.header.busy.Load() != l.gen || l.conn.dead.Load() }
