package queue

import (
	"fmt"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

// requester is the send side of a Pair. Requests from sq.head to next have been
// transmitted; the one at next is in transmission once started is set.
type requester struct {
	sq      ring[provider.SendWR]
	next    Seq
	awaited Seq // somebody waits for the requests before it
	started bool
	// Offset is how much of the request in transmission the link has taken.
	Offset int

	fetching int // reads and atomics in flight
	// failure is the fate of a request, once those before it have completed.
	failure *failure
	detour  string // why the link is not the first choice
}

type failure struct {
	at     Seq
	status provider.Status
	cause  string
}

// SendDepth returns how many requests the send queue holds. It needs no lock.
func (p *Pair) SendDepth() int { return p.sq.depth }

// Next returns the request to transmit now, or nil. It gives the same one until Sent.
// It carries out local requests itself, so it may change what Transmitted returns.
func (p *Pair) Next() *provider.SendWR {
	if p.next == p.sq.tail || p.failure != nil {
		return nil
	}
	w := p.sq.at(p.next)
	if p.Attr.State == provider.StateRTS && w.Flags&provider.SendFence == 0 && len(w.SGL) <= 1 && w.Op < provider.OpRead {
		p.started = true
		return w
	}
	return p.nextChecked()
}

func (p *Pair) nextChecked() *provider.SendWR {
	p.runLocal()
	w := p.sq.at(p.next)
	if p.next == p.sq.tail || p.failure != nil || w.Op.IsLocal() || !p.mayStart(w) {
		return nil
	}
	p.started = true
	return w
}

func (p *Pair) mayStart(w *provider.SendWR) bool {
	if p.started {
		return p.Attr.State <= provider.StateSQD
	}
	if p.Attr.State != provider.StateRTS || w.Flags&provider.SendFence != 0 && p.fetching > 0 {
		return false
	}
	var need provider.Access
	if w.Op.Fetches() {
		need = provider.AccessLocalWrite
		if p.Attr.MaxReadsOut == 0 {
			p.refuseAs(p.next, provider.StatusLocalQPOperation, "the QP's MaxReads (max_rd_atomic) has been set to none since the request was posted")
		}
		if p.fetching >= int(p.Attr.MaxReadsOut) {
			return false
		}
	}
	// Checked first, so that a request with a bad SGE changes nothing at the peer.
	if denial := p.checkSGL(w.SGL, need); denial != mem.Allowed && w.Flags&provider.SendInline == 0 {
		p.refuse(p.next, badSGE(denial))
		return false
	}
	return true
}

// Sent ends the transmission of the request that Next gave.
func (p *Pair) Sent(w *provider.SendWR) {
	if w.Op.Fetches() {
		p.fetching++
	}
	p.next++
	p.started, p.Offset = false, 0
}

// Rewind takes back all that was transmitted, none of which the peer has seen, for another link to send.
// The cause of a timeout will then also say why that link was taken.
func (p *Pair) Rewind(why string) {
	p.requester = requester{sq: p.sq, next: p.sq.head, awaited: p.awaited}
	p.detour = why
	p.checkDrained()
}

// Transmitted returns the position after the last request that was Sent.
func (p *Pair) Transmitted() Seq { return p.next }

// Completed returns the position of the oldest outstanding request.
func (p *Pair) Completed() Seq { return p.sq.head }

// Request returns an outstanding request. A link that transmits more than once
// calls Sent as it starts one, and comes back for it here.
func (p *Pair) Request(seq Seq) *provider.SendWR { return p.sq.at(seq) }

// Refused reports whether a request, or one before it, will fail.
func (p *Pair) Refused(seq Seq) bool {
	return p.failure != nil && !p.failure.at.After(seq) || p.Attr.State >= provider.StateSQE
}

// Busy reports whether a request has started and not completed.
func (p *Pair) Busy() bool { return p.started || p.sq.head != p.next }

// Awaited reports whether anything waits for an acknowledgement. While nothing
// does, the link can gather acknowledgements lazily.
func (p *Pair) Awaited() bool {
	return p.awaited != p.sq.head || p.next != p.sq.tail || p.failure != nil
}

// Oldest returns the oldest outstanding request, of which there must be one.
func (p *Pair) Oldest() *provider.SendWR { return p.sq.at(p.sq.head) }

// Complete ends, with success, the transmitted requests before a position.
func (p *Pair) Complete(before Seq) {
	if p.failure != nil && before.After(p.failure.at) {
		before = p.failure.at
	}
	if !before.After(p.sq.head) {
		return
	}
	p.Counts[CountSent] += uint64(before - p.sq.head)
	// Past awaited no request is signalled or fetches, so none needs a look.
	for seq := p.sq.head; seq != before && seq != p.awaited; seq++ {
		if w := p.sq.at(seq); w.Flags&provider.SendSignaled != 0 || w.Op.Fetches() {
			p.succeed(w)
		}
	}
	if p.sq.head = before; before.After(p.awaited) {
		p.awaited = before
	}
	p.unsettled = p.unsettled || p.Room.any.Load()
	if p.failure != nil && p.sq.head == p.failure.at {
		p.Fail(p.failure.status, p.failure.cause)
	}
	if p.Attr.Draining {
		p.checkDrained()
	}
}

func (p *Pair) succeed(w *provider.SendWR) {
	if w.Op.Fetches() {
		p.fetching--
	}
	if w.Flags&provider.SendSignaled != 0 {
		p.completeSend(w, provider.StatusSuccess, nil)
	}
}

func (p *Pair) checkDrained() {
	if p.Attr.Draining && !p.Busy() {
		p.Attr.Draining = false
		if p.Attr.NotifyDrain {
			p.publish(p.SendCQ, &p.sent)
			p.Raise(provider.EventDrained)
		}
	}
}

// refuse fails a request, once those before it have completed.
func (p *Pair) refuse(seq Seq, cause string) { p.refuseAs(seq, provider.StatusLocalProtection, cause) }

func (p *Pair) refuseAs(seq Seq, status provider.Status, cause string) {
	p.failure = &failure{seq, status, cause}
	if p.sq.head == seq {
		p.Fail(p.failure.status, cause)
	}
}

// Fail ends the oldest request with an error, and flushes the others. An RC pair
// enters ERROR; the others go on receiving.
func (p *Pair) Fail(status provider.Status, cause string) {
	if p.Attr.State >= provider.StateSQE {
		return
	}
	if status == provider.StatusRetryExceeded && p.detour != "" {
		cause += "; " + p.detour
	}
	flushed := fmt.Sprintf("a send-queue request failed (%v: %s)", status, cause)
	if p.Type == provider.RC {
		p.enterError(flushed)
	} else {
		p.Attr.State, p.cause, p.unsettled = provider.StateSQE, &flushed, true
	}
	p.failure = &failure{p.sq.head, status, cause}
}

func (p *Pair) completeSend(w *provider.SendWR, status provider.Status, cause *string) {
	if w.Call != nil {
		p.publish(p.SendCQ, &p.sent) // earlier completions come first
		w.Call.Finish(provider.WC{ID: w.ID, Op: w.Op, Length: uint32(w.Length), QPN: p.Number, Status: status, Cause: cause})
		return
	}
	wc := p.stage(p.SendCQ, &p.sent)
	wc.ID, wc.Op, wc.Length, wc.Status, wc.Cause = w.ID, w.Op, uint32(w.Length), status, cause
}

func (p *Pair) flushSends() {
	for f := p.failure; p.sq.head != p.sq.tail; p.sq.head++ {
		if f != nil {
			p.completeSend(p.Oldest(), f.status, &f.cause)
			f = nil
		} else {
			p.completeSend(p.Oldest(), provider.StatusFlushed, p.cause)
		}
	}
	p.restartSends()
}

// discardSends ends the requests without completions, but for those that a
// goroutine waits for.
func (p *Pair) discardSends() {
	cause := "the QP was reset or closed"
	for ; p.sq.head != p.sq.tail; p.sq.head++ {
		if w := p.Oldest(); w.Call != nil {
			p.completeSend(w, provider.StatusFlushed, &cause)
		}
	}
	p.restartSends()
}

func (p *Pair) restartSends() {
	p.Attr.Draining = false
	p.requester = requester{sq: p.sq, next: p.sq.tail, awaited: p.sq.tail}
}
