package iwarp

import (
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// MaxReads is the most reads of a peer's that wait for their response. It may send so many
// whatever was agreed, since MPA's first revision agrees on nothing.
const MaxReads = 128

// responder carries out the peer's sends and writes, and answers its reads. A segment passes these
// checks, in order:
//
//	receiver.next    MPA's CRC, and then the versions, the queue and the opcode in its header
//	checkSend        a send's MSN and offset
//	checkRead        a read's MSN, offset and length, and the number of reads that wait
//	queue.Responder  rights, a receive, lengths and keys
//
// A method that takes a segment reports false if it must wait, or has ended the connection.
type responder struct {
	qp     *qpContext
	queue  *queue.Responder
	out    *output
	ending *ending

	receives wire.MSN // This is the last whole send.
	sending  bool     // The next has begun.
	received int      // So much of it is placed.
	starved  bool     // It waits for a receive.
	hunger   int      // It has done so for so many of the watchdog's ticks.
	waiting  wire.MSN // This is the last send that was counted as waiting.

	postponed  bool // The segment at the front has had the verdict Later.
	byResponse bool // That one answers a read of this end's.
	writing    bool // A write has begun, and not ended.
	written    int  // So long is the last write, if nothing has followed it.

	requests    wire.MSN // This is the last read or atomic.
	replies     []reply  // Those from nextReply on wait to be sent.
	nextReply   int
	replyOffset int
	replyWaits  bool     // The oldest has had the verdict Later.
	atomics     wire.MSN // This is the last response to an atomic.
	word        [mem.WordSize]byte
}

// reply is the response to a read, or to an atomic that has run.
type reply struct {
	read   wire.ReadRequest
	atomic bool
	result wire.AtomicResponse
}

// waits reports whether the segment at the front must wait for Resume.
func (r *responder) waits() bool { return r.starved || r.postponed }

// takeWrite treats each segment as a request, since it says nothing of the others.
func (r *responder) takeWrite(s *segment) bool {
	if s.Length == 0 && s.STag == readyTag { // This is a nudge, which needs no right.
		if !r.writing {
			r.written = 0
		}
		return true
	}
	target := provider.SGE{Addr: s.Offset, Length: uint32(s.Length), Key: provider.Key(s.STag)}
	if !r.respond(s, &queue.Packet{Op: provider.OpWrite, First: true, Last: true, More: !s.Last, Data: s.payload, Target: target}) {
		return false
	}
	if !r.writing {
		r.written = 0
	}
	r.writing, r.written = !s.Last, min(r.written+s.Length, provider.MaxMessage)
	return true
}

func (r *responder) checkSend(s *segment) wire.Cause {
	switch {
	case s.MSN != r.receives+1:
		return wire.CauseBadMSN
	case s.Offset != uint64(r.received):
		return wire.CauseBadOffset
	}
	return wire.NoCause
}

func (r *responder) takeSend(s *segment) bool {
	if cause := r.checkSend(s); cause != wire.NoCause {
		return r.ending.violate(cause, s.fpdu)
	}
	k := queue.Packet{Op: provider.OpSend, First: !r.sending, Last: s.Last, Solicited: s.Op.Solicits(), Data: s.payload}
	if s.Op.Invalidates() {
		k.Op, k.Imm = provider.OpSendInv, uint32(s.STag)
	}
	var flags provider.WCFlags
	if k.Solicited {
		flags = provider.WCSolicited
	}
	plainSend := k.Op == provider.OpSend && k.First && k.Last
	placed := plainSend && r.queue.RespondShort(s.payload, 0, flags) || r.respond(s, &k)
	if !placed {
		return false
	}
	r.sending, r.hunger = !s.Last, 0
	r.received, r.written = r.received+s.Length, 0
	if s.Last {
		r.receives, r.received = r.receives+1, 0
	}
	return true
}

func (r *responder) respond(s *segment, k *queue.Packet) bool {
	switch verdict := r.queue.Respond(k); verdict {
	case queue.Done:
		return true
	case queue.Later:
		r.postponed = true
		return false
	case queue.NoReceive:
		if r.qp.host.NeedsReceives {
			r.ending.because("a send from %s found no receive, which ends the connection on an iWARP NIC, and so in strict mode: post receives first", r.ending.peer)
			return r.ending.violate(wire.CauseNoBuffer, s.fpdu)
		}
		r.starved = true
		if r.waiting != r.receives+1 {
			r.waiting = r.receives + 1
			r.qp.pair.Count(queue.CountRNRWaits)
		}
		return false
	default:
		return r.ending.refuse(verdict, s.Op, k.Target, s.fpdu)
	}
}

func (r *responder) checkRead(s *segment) (wire.ReadRequest, wire.Cause) {
	request, whole := wire.ParseReadRequest(s.payload)
	switch {
	case s.MSN != r.requests+1:
		return request, wire.CauseBadMSN
	case s.Offset != 0:
		return request, wire.CauseBadOffset
	case s.Length > wire.ReadRequestSize:
		return request, wire.CauseTooLong
	case !whole || !s.Last:
		return request, wire.CauseBadStream
	case len(r.replies)-r.nextReply == MaxReads:
		return request, wire.CauseNoBuffer
	}
	return request, wire.NoCause
}

// takeRead admits a read. Before it rejects one it calls transmit, since the reads before it have
// done no wrong.
func (r *responder) takeRead(s *segment, transmit func()) bool {
	request, cause := r.checkRead(s)
	if cause != wire.NoCause {
		return r.ending.violate(cause, s.fpdu)
	}
	target := source(&request)
	if !r.queue.MayRead(target) {
		transmit()
	}
	if !r.qp.live() {
		return false
	}
	switch verdict := r.queue.AdmitRead(target); verdict {
	case queue.Done:
		r.enqueue(reply{read: request})
		return true
	case queue.Later:
		r.postponed = true
		return false
	default:
		return r.ending.refuse(verdict, s.Op, target, s.fpdu)
	}
}

func source(r *wire.ReadRequest) provider.SGE {
	return provider.SGE{Addr: r.SourceOffset, Length: r.Length, Key: provider.Key(r.Source)}
}

func (r *responder) enqueue(next reply) {
	if !r.replying() || r.nextReply > 0 && len(r.replies) == cap(r.replies) {
		r.replies, r.nextReply = r.replies[:copy(r.replies, r.replies[r.nextReply:])], 0
	}
	r.replies = append(r.replies, next)
	r.requests++
}

func (r *responder) replying() bool   { return r.nextReply < len(r.replies) }
func (r *responder) midMessage() bool { return r.replyOffset > 0 }

// stageReply stages the next FPDU of the oldest response, and reports whether that was its last.
func (r *responder) stageReply() (last bool) {
	next := &r.replies[r.nextReply]
	if next.atomic {
		r.stageAtomicResponse(next.result)
		r.nextReply++
		return true
	}
	request := &next.read
	h := wire.Header{Op: wire.OpReadResponse, STag: request.Sink, Offset: request.SinkOffset + uint64(r.replyOffset)}
	r.out.size(&h, r.replyOffset, int(request.Length))
	fpdu, at := r.out.open(&h)
	if h.Length > 0 {
		verdict := r.queue.Fetch(source(request), r.replyOffset, h.Length, func(data []byte) { r.out.copyIn(fpdu, at, data) })
		if verdict == queue.Later {
			r.replyWaits = true
			return false
		}
		if verdict != queue.Done {
			return r.ending.refuse(r.queue.Reject(verdict), wire.OpReadRequest, source(request), nil)
		}
	}
	r.out.seal(fpdu)
	r.replyOffset += h.Length
	if h.Last {
		r.nextReply, r.replyOffset = r.nextReply+1, 0
	}
	return h.Last
}
