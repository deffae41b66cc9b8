package hw

import (
	"encoding/binary"
	"time"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// But for collect and the reservations, these need the CQ's lock.

// collect fetches what the device has, so that send queues get their slots back.
func (c *cq) collect() {
	c.lock.Lock()
	c.fetchAll()
	c.lock.Unlock()
}

// fetchAll ends even while completions keep coming, once it has had a CQ's worth.
func (c *cq) fetchAll() {
	for left := c.size + maxHidden; left > 0 && c.fetch(batch); left -= batch {
	}
}

// fetch takes up to most completions from the device, and reports whether it may have more.
func (c *cq) fetch(most int) bool {
	var n int32
	switch {
	case c.err != nil:
		return false
	case c.stamps == nil:
		n = c.poll.Brief(c.ptr, uintptr(most), ibv.Of(c.raw))
	default:
		n = ibv.PollStamped(c.ptr, most, ibv.Of(c.raw), ibv.Of(c.stamps))
	}
	if n != 0 {
		c.takeAll(n)
	}
	return int(n) == most
}

// takeAll deals with a result of ibv_poll_cq other than zero.
func (c *cq) takeAll(n int32) {
	if n < 0 {
		c.fail(provider.Errorf(provider.ErrOverrun, "ibv_poll_cq failed, most likely because the CQ overran: poll more often, or create it larger"))
	}
	for i := 0; i < int(n); i++ {
		if c.mayTakeRun(int(n) - i) {
			i += c.takeRun(c.raw[i:n])
			if i == int(n) {
				break
			}
		}
		c.take(i)
	}
	c.waiters.Wake()
}

// isReceive tells a successful completion's queue by the bit IBV_WC_RECV.
func isReceive(raw *ibv.WC) bool { return raw.Op&uint32(provider.OpRecv) != 0 }

// take deals with one of the completions that have been fetched.
func (c *cq) take(i int) {
	var stamp time.Duration
	if c.stamps != nil {
		stamp = c.dev.duration(c.stamps[i])
	}
	switch raw := &c.raw[i]; {
	case raw.Status != 0:
		c.takeFailure(raw)
	case isReceive(raw):
		wc := c.push()
		c.takeReceive(wc, raw, stamp)
		if c.dev.trace != nil {
			c.traceReceived(raw, wc)
		}
	default:
		switch q := c.find(raw); {
		case q == nil || !q.sends(c, raw.ID):
		case q.send.overtakesReads:
			c.completeInTurn(q, uint32(raw.ID))
		default:
			c.completeSend(q, uint32(raw.ID), provider.StatusSuccess, 0, stamp)
		}
	}
}

func (c *cq) takeReceive(wc *provider.WC, raw *ibv.WC, stamp time.Duration) {
	wc.ID, wc.Op = raw.ID, provider.Opcode(raw.Op)
	wc.Length, wc.QPN = raw.Length, provider.QPN(raw.QPN)
	wc.Status, wc.Flags = provider.StatusSuccess, provider.WCFlags(raw.Flags)&(provider.WCHasGRH|provider.WCHasImm)
	wc.Timestamp, wc.Imm = stamp, 0
	wc.SrcQPN, wc.SrcLID = provider.QPN(raw.SrcQPN), provider.LID(raw.SrcLID)
	if q := c.findAfter(&c.lastReceiver, raw); q != nil && q.recvCQ == c {
		q.received.messages++
		q.received.bytes += uint64(raw.Length)
		if q.typ != provider.UD { // The driver rxe claims a header that is not there.
			wc.Flags &^= provider.WCHasGRH
		}
	}
	if wc.Flags&provider.WCHasImm != 0 {
		wc.Imm = binary.BigEndian.Uint32(raw.Imm[:])
	} else if raw.Flags&c.invalidation != 0 {
		wc.Flags |= provider.WCInvalidated
		wc.Imm = binary.NativeEndian.Uint32(raw.Imm[:])
		c.dev.windows.invalidatedByPeer(provider.Key(wc.Imm))
	}
	if wc.Cause != nil { // A pointer's store has a barrier, and is seldom needed.
		wc.Cause = nil
	}
}

func (c *cq) find(raw *ibv.WC) *qp { return c.findAfter(&c.last, raw) }

// findAfter spares the map while completions are of the same QP.
func (c *cq) findAfter(last **qp, raw *ibv.WC) *qp {
	if *last == nil || (*last).number != provider.QPN(raw.QPN) {
		*last = c.qps[provider.QPN(raw.QPN)]
	}
	return *last
}

// sends reports whether an ID is that of one of the QP's outstanding sends.
func (q *qp) sends(c *cq, id uint64) bool {
	head := q.send.head.Load()
	return tagOf(id) == q.send.tag && uint32(id)-head < q.send.tail.Load()-head && q.sendCQ == c
}

func (c *cq) takeFailure(raw *ibv.WC) {
	q, status := c.find(raw), provider.Status(raw.Status)
	switch {
	case q == nil:
		return
	case q.sends(c, raw.ID):
		if q.typ == provider.RC {
			q.markFailed(*cause(status, raw.VendorErr))
		}
		if q.send.overtakesReads {
			c.flushBefore(q, uint32(raw.ID))
		}
		c.completeSend(q, uint32(raw.ID), status, raw.VendorErr, 0)
	case tagOf(raw.ID) != q.send.tag:
		if q.typ == provider.RC || status == provider.StatusFlushed {
			q.markFailed(*cause(status, raw.VendorErr))
		}
		wc := c.push()
		*wc = provider.WC{ID: raw.ID, QPN: q.number, Op: provider.OpRecv, Status: status, Cause: q.receiveCause(status, raw.VendorErr)}
		if q.track != nil {
			q.track.Received(wc)
		}
	}
	c.wakeUrgent()
}

// completeSend ends the request at a position, and those before it.
func (c *cq) completeSend(q *qp, position uint32, status provider.Status, vendorErr uint32, stamp time.Duration) {
	if status != provider.StatusSuccess { // Then not all before it need have succeeded.
		c.retire(q, position)
	}
	w := q.send.at(position)
	wc := provider.WC{ID: w.ID, Timestamp: stamp, Length: uint32(w.Length), QPN: q.number, Status: status, Op: w.Op}
	if status != provider.StatusSuccess {
		wc.Cause = q.causeOf(status, vendorErr)
	}
	if w.Flags&noted != 0 {
		c.dev.windows.settle(request{q, position}, w, &wc)
	}
	if q.track != nil {
		q.traceCompleted(q.send.head.Load(), position, provider.StatusSuccess, nil)
		q.traceCompleted(position, position+1, wc.Status, wc.Cause)
	}
	q.unreserve(w)
	if w.Call != nil {
		w.Call.Finish(wc)
	} else if w.Flags&disowned == 0 && (w.Flags&hidden == 0 || status != provider.StatusSuccess) {
		*c.push() = wc
	}
	q.send.head.Store(position + 1)
}

// retire ends a QP's requests before a position, of which the device will say nothing.
func (c *cq) retire(q *qp, before uint32) {
	q.traceCompleted(q.send.head.Load(), before, provider.StatusFlushed, nil)
	for position := q.send.head.Load(); position != before; position++ {
		w := q.send.at(position)
		if w.Flags&noted != 0 {
			c.dev.windows.settle(request{q, position}, w, &provider.WC{Status: provider.StatusFlushed})
		}
		q.unreserve(w)
		if w.Call != nil {
			w.Call.Finish(provider.WC{ID: w.ID, Op: w.Op, QPN: q.number, Status: provider.StatusFlushed, Cause: q.causeOf(provider.StatusFlushed, 0)})
		}
	}
	q.send.head.Store(before)
}

// mayReserve leaves half of the room for hidden completions to other QPs, since this
// one's peer may stall.
func (q *qp) mayReserve(taken int32) bool { return q.send.hidden.Load() < maxHidden-taken }

// reserve claims room in the CQ for a hidden completion.
func (q *qp) reserve() bool {
	for c := q.sendCQ; ; {
		n := c.hidden.Load()
		if !q.mayReserve(n) {
			return false
		}
		if c.hidden.CompareAndSwap(n, n+1) {
			q.send.hidden.Add(1)
			return true
		}
	}
}

func (q *qp) unreserve(w *provider.SendWR) {
	if w.Flags&hidden != 0 {
		q.sendCQ.hidden.Add(-1)
		q.send.hidden.Add(-1)
	}
}
