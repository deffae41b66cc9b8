package roce

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

const (
	// ackDelay is how long a packet that asks for no acknowledgement waits for one.
	ackDelay = time.Millisecond
	// mostFetches is the most reads and atomics that a requester can have in flight.
	// So many results are kept for duplicates.
	mostFetches = 128
)

// responder is the side of a Conn that takes requests.
type responder struct {
	expected ib.PSN
	messages uint32 // the MSN

	ackDue bool
	ackAt  Instant     // when an acknowledgement becomes due
	nak    ib.Syndrome // due, if not zero; it names expected
	// After a NAK the responder is silent until expected comes. furthest is the last
	// packet that it has dropped since.
	silent   bool
	furthest ib.PSN
	refused  bool // expected has had an RNR NAK

	original    [mem.WordSize]byte // takes the result of the atomic in progress
	atomics     []result           // a ring
	atomicCount int
	replies
}

// result is the outcome of an atomic.
type result struct {
	psn      ib.PSN
	original uint64
}

func (c *Conn) receiveRequest(a *arrival) {
	switch ahead := a.PSN.Since(c.expected); {
	case ahead < 0:
		c.receiveDuplicate(a)
	case ahead > 0:
		// If the PSNs go back, the requester has gone back, and lost the packet again.
		if !c.silent || !c.refused && a.PSN.Since(c.furthest) < 0 {
			c.nak = ib.NAKSequence
		}
		c.silent, c.furthest = true, a.PSN
		c.dropf(a, queue.DropSequence, func() string {
			return fmt.Sprintf("the QP expects PSN %#x: earlier packets were lost, or the first PSN is wrong", uint32(c.expected))
		})
	case len(c.pending) == mostFetches:
		c.nak, c.silent, c.furthest = ib.NAKSequence, true, a.PSN
		c.drop(a, queue.DropSequence, "more reads and atomics are in flight than any QP allows")
	default:
		c.carryOut(a)
	}
}

func (c *Conn) carryOut(a *arrival) {
	if a.Opcode == ib.SendOnly && !a.Solicited && len(a.Payload) <= c.mtu && c.pair.Responder().RespondShort(a.Payload, 0, 0) {
		c.accept(true)
		c.owe(a)
		return
	}
	var k queue.Packet
	translate(&k, a, &c.original)
	verdict := c.screen(a)
	switch {
	case verdict != queue.Done:
	case k.Op == provider.OpRead:
		verdict = c.pair.Responder().AdmitRead(k.Target)
	default:
		verdict = c.pair.Responder().Respond(&k)
	}
	if verdict != queue.Done {
		c.refuse(a, verdict)
		return
	}
	c.accept(k.Last)
	switch {
	case k.Op == provider.OpRead:
		c.expected = a.PSN.Add(c.packets(int(a.Length)))
		c.ackDue, c.ackAt = false, Never // the response says as much
		c.enqueue(c.readReply(a), false)
	case k.Op.IsAtomic():
		if c.atomics == nil {
			c.atomics = make([]result, mostFetches)
		}
		r := &c.atomics[c.atomicCount%mostFetches]
		*r = result{a.PSN, binary.NativeEndian.Uint64(c.original[:])}
		c.atomicCount++
		c.ackDue, c.ackAt = false, Never
		c.enqueue(atomicReply(*r), false)
	default:
		c.owe(a)
	}
}

func (c *Conn) accept(last bool) {
	c.silent, c.refused, c.nak, c.expected = false, false, 0, c.expected.Add(1)
	if last {
		c.messages++
	}
}

func (c *Conn) owe(a *arrival) {
	c.ackDue, c.ackAt = c.ackDue || a.AckReq, min(c.ackAt, c.now+ackDelay)
}

func (a *arrival) target() provider.SGE {
	return provider.SGE{Addr: a.Addr, Length: a.Length, Key: provider.Key(a.Key)}
}

// translate fills k from a request. word takes an atomic's result.
func translate(k *queue.Packet, a *arrival, word *[mem.WordSize]byte) {
	k.Op, k.First, k.Last, k.Solicited = provider.OpSend, a.Opcode.Is(ib.First), a.Opcode.Is(ib.Last), a.Solicited
	k.Imm, k.Data, k.Target = a.Imm, a.Payload, a.target()
	switch op := a.Opcode.Operation(); {
	case op == ib.CompareSwap:
		k.Op, k.CompareAdd, k.Swap, k.Data, k.Target.Length = provider.OpCompareSwap, a.Compare, a.Swap, word[:], mem.WordSize
	case op == ib.FetchAdd:
		k.Op, k.CompareAdd, k.Data, k.Target.Length = provider.OpFetchAdd, a.Swap, word[:], mem.WordSize
	case op == ib.ReadRequest:
		k.Op = provider.OpRead
	case a.Opcode.Is(ib.HasIETH):
		k.Op = provider.OpSendInv
	case op >= ib.WriteFirst && a.Opcode.Is(ib.HasImm):
		k.Op = provider.OpWriteImm
	case op >= ib.WriteFirst:
		k.Op = provider.OpWrite
	case a.Opcode.Is(ib.HasImm):
		k.Op = provider.OpSendImm
	}
}

// screen rejects a request that the wire's own rules forbid.
func (c *Conn) screen(a *arrival) queue.Verdict {
	switch {
	case !a.known || a.Opcode.Is(ib.HasRETH) && a.Length > provider.MaxMessage:
		return c.pair.Responder().Reject(queue.BadRequest)
	case !c.fitsMTU(a):
		return c.pair.Responder().Reject(queue.WrongMTU)
	}
	return queue.Done
}

func (c *Conn) fitsMTU(a *arrival) bool {
	return len(a.Payload) == c.mtu || len(a.Payload) < c.mtu && a.Opcode.Is(ib.Last)
}

func (c *Conn) refuse(a *arrival, verdict queue.Verdict) {
	if verdict == queue.NoReceive {
		if !c.refused {
			c.pair.Count(queue.CountRNRWaits)
		}
		c.nak, c.silent, c.refused = ib.KindRNR|ib.Syndrome(c.pair.Attr().RNRTimer), true, true
		c.host.explain(a, queue.CountRNRWaits, "no receive is posted")
		return
	}
	c.nak = syndromeOf(verdict)
	c.dropReplies() // the pair is in ERROR, and has no more turns
	c.dropf(a, queue.DropBadRequest, func() string { return verdict.String() + "; the QP has sent a NAK, and is in the error state" })
}

func syndromeOf(v queue.Verdict) ib.Syndrome {
	switch v.Status() {
	case provider.StatusRemoteAccess:
		return ib.NAKAccess
	case provider.StatusRemoteOperation:
		return ib.NAKOperation
	}
	return ib.NAKInvalid
}

// receiveDuplicate answers a request again, without carrying it out again. A read
// has no effect, so it is read anew.
func (c *Conn) receiveDuplicate(a *arrival) {
	if a.isProbe() {
		c.ackDue = true
		return
	}
	c.dropf(a, queue.DropDuplicate, func() string { return fmt.Sprintf("the QP has had this PSN, and expects %#x", uint32(c.expected)) })
	switch {
	case !a.known:
	case a.Opcode == ib.ReadRequest:
		// A duplicate may be stale, so it must not be able to fail the QP.
		if a.Length <= provider.MaxMessage && c.packets(int(a.Length)) <= c.expected.Since(a.PSN) && c.pair.Responder().MayRead(a.target()) {
			c.enqueue(c.readReply(a), true)
		}
	case a.Opcode.Is(ib.HasAtomic):
		for i := c.atomicCount - 1; i >= max(c.atomicCount-mostFetches, 0); i-- {
			if r := &c.atomics[i%mostFetches]; r.psn == a.PSN {
				c.enqueue(atomicReply(*r), true)
				break
			}
		}
	default:
		c.ackDue = true
	}
}

func (c *Conn) response(opcode ib.Opcode, psn ib.PSN) ib.Packet {
	return ib.Packet{Opcode: opcode, DestQPN: uint32(c.pair.Attr().DestQPN), PSN: psn, Syndrome: ib.ACK, MSN: c.messages}
}

// answer sends what is due. Acknowledgements may not pass a response.
func (c *Conn) answer() {
	if c.replyAt <= c.now {
		c.sendReplies()
	}
	if c.replying() || !c.ackDue && c.nak == 0 {
		return
	}
	p := c.response(ib.Ack, c.expected.Add(-1))
	if c.nak != 0 {
		p.PSN, p.Syndrome = c.expected, c.nak
		c.pair.Count(queue.CountNAKsSent)
	}
	if c.put(&c.path, &p) {
		c.ackDue, c.ackAt, c.nak = false, Never, 0
	}
}
