// Package queue holds the work and completion queues, and with them the rules of
// verbs that every software transport shares: request checks, key checks, receive
// matching, completion order and flushing. It does no I/O, and reads a clock only
// to stamp completions.
package queue

import (
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// Link is a transport, as a Pair sees it. It moves operations to the peer: it
// takes requests with Next and reports on them with Complete and Fail, and it
// hands the peer's packets to Respond. Its methods run under the pair's lock.
type Link interface {
	// Transmit says that there are new requests, or that Awaited has become true.
	Transmit()
	// Collect is Transmit, but first looks for acknowledgements.
	Collect()
	// Resume says that a receive has been posted since Respond gave NoReceive.
	Resume()
	// Halt says that the pair has entered ERROR or RESET. From then on neither
	// the link nor its peer may use the pair's buffers.
	Halt()
}

// Config holds what never changes in a Pair.
type Config struct {
	Type           provider.QPType
	Number         provider.QPN
	PD             mem.PD
	Regions        *mem.Table
	SendCQ, RecvCQ *CQ
	SRQ            *SRQ
	// Check, if set, refuses what the transport lacks. It does not see a connection's plain sends and writes.
	Check func(*provider.SendWR) error
	// Raise reports an asynchronous event. It runs under the pair's lock.
	Raise func(provider.EventType)
}

// Pair is a queue pair. Unless they say otherwise, its methods and the fields
// below Config need its lock.
type Pair struct {
	Config
	Room Waiters // wait for a free slot in the send queue; needs no lock

	maxInline int

	lock   sys.Lock
	Attr   provider.QPAttr // changed through Apply
	Counts Counts
	Stream Stream
	link   Link       // set from RTR until ERROR or RESET
	inline InlineLink // link, if it is one
	closed bool

	requester
	responder
	binder       mem.Binder
	source, sink mem.Recent // the regions last read and written

	// Completions gather here, and enter their CQs when the lock is released: one
	// CQ lock serves a batch, and a transport acknowledges before anybody is told.
	sent, received []provider.WC
	unsettled      bool    // Unlock has work to do
	cause          *string // why requests are being flushed

	onFailure func(cause string)
}

// Batch is how many completions of each kind a pair holds back, at most.
const Batch = 64

// NewPair makes a pair in the state RESET.
func NewPair(config Config, sizes provider.QPConfig) *Pair {
	p := &Pair{Config: config, maxInline: sizes.MaxInline}
	p.sq = ringOf(NewSendSlots(&sizes), sizes.SendDepth)
	p.restartSends()
	if config.SRQ == nil {
		p.rq = newRecvRing(sizes.RecvDepth, sizes.MaxRecvSGE)
	}
	return p
}

// Lock takes the pair's lock.
func (p *Pair) Lock() { p.lock.Lock() }

// Unlock carries out what the holder's calls left to do, and releases the lock.
func (p *Pair) Unlock() {
	if p.unsettled || len(p.received) > 0 {
		p.settle()
	}
	p.lock.Unlock()
}

// Closed reports whether Close has been called.
func (p *Pair) Closed() bool { return p.closed }

// Receiving reports whether the pair's state lets it take packets.
func (p *Pair) Receiving() bool {
	return p.Attr.State >= provider.StateRTR && p.Attr.State < provider.StateError
}

// Attach gives the pair its link, on the way to RTR.
func (p *Pair) Attach(link Link) {
	p.link = link
	p.inline, _ = link.(InlineLink)
}

// Relink is Attach, for a pair that may be drained and have a link, which it halts.
func (p *Pair) Relink(link Link) {
	p.halt()
	p.Abandon()
	p.Attach(link)
}

// Transmit asks the link to look for requests.
func (p *Pair) Transmit() {
	if p.link != nil {
		p.link.Transmit()
	}
}

// Apply gives the pair the attributes, and the state, of a valid transition.
func (p *Pair) Apply(attr provider.QPAttr) {
	switch attr.State {
	case provider.StateReset:
		p.reset()
	case provider.StateError:
		p.enterError("the program moved the QP to the error state")
	case provider.StateSQD:
		entering := p.Attr.State != provider.StateSQD
		p.Attr = attr
		if entering {
			p.drain()
		}
	case provider.StateRTS:
		p.Attr = attr
		p.link.Transmit()
	default:
		p.Attr = attr
	}
}

func (p *Pair) drain() {
	p.Attr.Draining, p.awaited = true, p.sq.tail
	p.link.Collect()
	p.checkDrained()
}

// Break moves the pair to ERROR for a cause that is no request's.
func (p *Pair) Break(cause string) {
	if p.Attr.State != provider.StateError {
		p.enterError(cause)
		p.Raise(provider.EventQPFatal)
	}
}

// End moves the pair to ERROR, with no event, because its connection has ended in order.
func (p *Pair) End(cause string) { p.enterError(cause) }

// OnFailure has tell called once, under the lock, when the pair is in ERROR and flushed.
func (p *Pair) OnFailure(tell func(cause string)) { p.onFailure, p.unsettled = tell, true }

// Cause says why the pair has entered ERROR.
func (p *Pair) Cause() string {
	if p.Attr.State != provider.StateError {
		return ""
	}
	return *p.cause
}

// Close discards all requests, and refuses new ones.
func (p *Pair) Close() {
	p.closed = true
	p.reset()
	p.Regions.Retire(&p.binder)
}

// enterError leaves the link and the queues to Unlock, because the link may be the caller.
func (p *Pair) enterError(cause string) {
	if p.Attr.State != provider.StateError {
		p.Attr.State, p.cause, p.failure = provider.StateError, &cause, nil
		p.unsettled, p.lastReceiveDue = true, p.SRQ != nil
	}
}

func (p *Pair) halt() {
	if link := p.link; link != nil {
		p.link, p.inline = nil, nil
		link.Halt()
	}
}

func (p *Pair) reset() {
	p.halt()
	p.Attr = provider.QPAttr{}
	p.discardSends()
	p.discardReceives()
	p.unsettled = true
}

func (p *Pair) settle() {
	for p.unsettled = true; p.unsettled; {
		p.unsettled = false
		switch p.Attr.State {
		case provider.StateError:
			if p.link != nil && p.failure == nil {
				p.link.Collect() // what has been acknowledged is not flushed
			}
			p.halt()
			p.flushSends()
			p.flushReceives()
		case provider.StateSQE:
			p.flushSends()
		}
		p.publish(p.SendCQ, &p.sent)
		p.publish(p.RecvCQ, &p.received)
	}
	if p.lastReceiveDue {
		p.lastReceiveDue = false
		p.Raise(provider.EventLastReceive)
	}
	if tell := p.onFailure; tell != nil && p.Attr.State == provider.StateError {
		p.onFailure = nil
		tell(p.Cause())
	}
	p.Room.Wake()
}

// stage returns a completion for the caller to fill.
func (p *Pair) stage(cq *CQ, held *[]provider.WC) *provider.WC {
	switch n := len(*held); n {
	case Batch:
		p.publish(cq, held)
	case cap(*held): // it stays a power of two, for Lend
		*held = append(make([]provider.WC, 0, max(2*n, 1)), *held...)
	}
	p.unsettled = true
	*held = append(*held, provider.WC{QPN: p.Number})
	return &(*held)[len(*held)-1]
}

func (p *Pair) publish(cq *CQ, held *[]provider.WC) {
	if len(*held) > 0 {
		p.push(cq, held)
	}
}

func (p *Pair) push(cq *CQ, held *[]provider.WC) {
	ok := cq.push(*held)
	*held = (*held)[:0]
	if !ok {
		p.Break(provider.ErrOverrun.Error())
	}
}
