package roce

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// receiveResponse takes an RC acknowledgement, or the response to a read or atomic.
func (c *Conn) receiveResponse(a *arrival) {
	at := c.acked + position(a.PSN.Since(c.psn(c.acked)))
	kind := ib.KindACK
	if a.Opcode.Is(ib.HasAETH) {
		kind = a.Syndrome.Kind()
	}
	c.echoed = c.sounded
	outOfSequence := a.Opcode == ib.Ack && a.Syndrome == ib.NAKSequence
	if at < c.acked || at > c.highest || at == c.highest && !outOfSequence {
		if outOfSequence && (c.acked == 0 || at > c.highest) {
			c.strayNAK, c.expectedThere = true, a.PSN
		}
		if !c.probing {
			c.drop(a, queue.DropDuplicate, "it answers no request that is in flight")
		}
		c.probing = false
		return
	}
	switch {
	case kind == ib.KindACK && a.Opcode == ib.Ack:
		c.reach(at + 1)
	case kind == ib.KindACK:
		c.receiveData(a, at)
	case a.Opcode != ib.Ack || kind != ib.KindNAK && kind != ib.KindRNR:
		c.drop(a, queue.DropMalformed, "its syndrome is reserved, or does not fit its opcode")
	case kind == ib.KindRNR:
		if c.reach(at) {
			c.notReady(provider.RNRTimer(a.Syndrome &^ kind))
		}
	case outOfSequence:
		c.pair.Count(queue.CountNAKsReceived)
		if c.reach(at); !c.awaitsReceiver && c.acked < c.highest {
			c.lose()
		}
	default:
		// The responder is in the error state, so what it has not answered is lost.
		c.pair.Count(queue.CountNAKsReceived)
		c.reach(at)
		c.pair.Requester().Fail(rejection(a.Syndrome))
	}
}

func rejection(s ib.Syndrome) (provider.Status, string) {
	switch s {
	case ib.NAKInvalid:
		return provider.StatusRemoteInvalid, "the responder refused the request: is the message longer than its receive, does its QP lack the access right or MaxReads, is its MTU another, or can the key not be invalidated?"
	case ib.NAKAccess:
		return provider.StatusRemoteAccess, "the responder refused the key: is its region closed or of another PD, does the range leave it, or does it lack the access right?"
	case ib.NAKOperation:
		return provider.StatusRemoteOperation, "the responder failed: can its receive's buffers be written?"
	}
	return provider.StatusBadResponse, fmt.Sprintf("the responder sent the unknown NAK %#x", uint8(s))
}

// reach takes all before a position as carried out, and reports whether all of it
// is complete. If a response is missing there, it was lost, and is asked for again.
func (c *Conn) reach(to position) bool {
	if len(c.fetches) == 0 || c.fetches[0].first >= to {
		c.advance(to)
		return true
	}
	if c.advance(c.fetches[0].first); c.acked < to && !c.rewound {
		c.rewound = true
		c.lose()
	}
	return c.acked == to
}

// advance retires the packets before a position, and completes their requests.
func (c *Conn) advance(to position) {
	if to <= c.acked {
		return
	}
	c.grow(int(to - c.acked))
	c.acked = to
	if len(c.fetches) > 0 && c.fetches[0].end <= to {
		c.fetches = slices.Delete(c.fetches, 0, 1)
	}
	seq := c.pair.Requester().Completed()
	for seq != c.pair.Requester().Transmitted() && c.span(seq).end <= to {
		seq++
	}
	if c.next < to {
		c.next, c.seq = to, seq
		c.reopen() // the first copies got through
	}
	c.progress()
	c.pair.Requester().Complete(seq)
}

func (c *Conn) receiveData(a *arrival, at position) {
	pair := c.pair
	if !c.reach(at) || !pair.Receiving() {
		c.drop(a, queue.DropSequence, "an earlier response was lost")
		return
	}
	w, offset := pair.Requester().Request(pair.Requester().Completed()), int(at-c.span(pair.Requester().Completed()).first)*c.mtu
	data := a.Payload
	var word [mem.WordSize]byte
	if a.Opcode == ib.AtomicAck {
		binary.NativeEndian.PutUint64(word[:], a.Original)
		data = word[:]
	}
	switch want := min(w.Length-offset, c.mtu); {
	case !w.Op.Fetches() || w.Op.IsAtomic() != (a.Opcode == ib.AtomicAck):
		pair.Requester().Fail(provider.StatusBadResponse, fmt.Sprintf("a %v was answered with an %v", w.Op, a.Opcode))
	case len(data) != want:
		pair.Requester().Fail(provider.StatusBadResponse, fmt.Sprintf("a read response has %d bytes in place of %d: give both QPs the same MTU", len(data), want))
	case pair.Requester().Scatter(offset, data):
		c.advance(at + 1)
	}
}
