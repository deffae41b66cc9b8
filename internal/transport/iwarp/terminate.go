package iwarp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// This file has the ways in which a connection ends, other than by this end's choice.

// violate ends the connection for a fault that the pair does not know. It returns false.
func (c *Conn) violate(cause wire.Cause, fpdu []byte) bool {
	switch cause {
	case wire.CauseCRC:
		c.pair.Count(queue.DropBadCRC)
	case wire.CauseBadMSN, wire.CauseBadOffset:
		c.pair.Count(queue.DropSequence)
	default:
		c.pair.Count(queue.DropMalformed)
	}
	c.terminate(cause, fpdu)
	c.pair.Break(c.ending.Error())
	return false
}

// refuse ends the connection for a request that the pair has rejected. It returns false.
func (c *Conn) refuse(v queue.Verdict, op wire.Opcode, target provider.SGE, fpdu []byte) bool {
	c.pair.Count(queue.DropBadRequest)
	c.terminate(causeOf(v, op, target), fpdu)
	return false
}

// causeOf follows the layers: DDP checks where a write goes, and RDMAP what a read takes.
func causeOf(v queue.Verdict, op wire.Opcode, target provider.SGE) wire.Cause {
	either := func(write, read wire.Cause) wire.Cause {
		if op == wire.OpWrite {
			return write
		}
		return read
	}
	switch denial := v.Denial(); {
	case denial == mem.UnknownKey:
		return either(wire.CauseTag, wire.CauseReadTag)
	case denial == mem.ForeignPD, denial == mem.ForeignQP:
		return either(wire.CauseForeign, wire.CauseReadForeign)
	case denial == mem.OutOfRange && target.Addr+uint64(target.Length) < target.Addr:
		return either(wire.CauseWrap, wire.CauseReadWrap)
	case denial == mem.OutOfRange, denial == mem.Fault:
		return either(wire.CauseBounds, wire.CauseReadBounds)
	case denial == mem.NoRight, v == queue.NotAllowed:
		return wire.CauseNoRight
	case v == queue.NoReadDepth:
		return wire.CauseNoBuffer
	case v == queue.TooLong:
		return wire.CauseTooLong
	case v == queue.CannotInvalidate:
		return wire.CauseCannotInvalidate
	case v == queue.BadReceive:
		return wire.CauseLocal
	}
	return wire.CauseBadOpcode
}

// terminate stages a Terminate, which leaves when the pair halts.
func (c *Conn) terminate(cause wire.Cause, fpdu []byte) {
	c.endWith("this end has ended the connection with %s: %v", c.peer, cause)
	if c.host.DropLog != nil {
		c.host.DropLog.Warn("terminated a connection", "peer", c.peer, "reason", cause.String())
	}
	if c.cut == nil {
		var payload [wire.MaxTerminateSize]byte
		c.stage(&wire.Header{Op: wire.OpTerminate, Last: true, MSN: 1}, wire.AppendTerminate(payload[:0], cause, fpdu))
		c.pair.Count(queue.CountNAKsSent)
	}
}

func (c *Conn) endWith(format string, args ...any) {
	if c.ending == nil {
		c.ending = provider.Errorf(provider.ErrDisconnected, format, args...)
	}
}

// terminated takes the peer's Terminate.
func (c *Conn) terminated(payload []byte) {
	p := c.pair
	p.Count(queue.CountNAKsReceived)
	t, ok := wire.ParseTerminate(payload)
	what := "the connection"
	if t.Quotes {
		what = fmt.Sprintf("the connection at a %v", t.Offender.Op)
	}
	if !ok {
		c.endWith("%s has terminated the connection, and gave no cause", c.peer)
	}
	c.endWith("%s has terminated %s: %v", c.peer, what, t.Cause)
	requests := p.Requester()
	if oldest := requests.Request(requests.Completed()); ok && requests.Busy() && c.blames(&t, oldest) {
		requests.Fail(statusOf(t.Cause, oldest.Op), c.ending.Error())
	} else {
		p.Break(c.ending.Error())
	}
}

// blames reports whether a Terminate is about the oldest request. Most sends and writes are
// complete by then.
func (c *Conn) blames(t *wire.Terminate, w *provider.SendWR) bool {
	h := &t.Offender
	switch {
	case !t.Quotes:
		return w.Op == provider.OpRead && t.Cause.Protection()
	case h.Op == wire.OpReadRequest:
		return w.Op == provider.OpRead && h.MSN == c.answered+1
	case h.Op == wire.OpWrite:
		return w.Op == provider.OpWrite && h.STag == wire.STag(w.RKey) && h.Offset-w.Addr < uint64(w.Length)
	}
	oldest := c.sends + 1
	for seq := c.pair.Requester().Completed(); seq != c.pair.Requester().Transmitted(); seq++ {
		if c.pair.Requester().Request(seq).Op.IsSend() {
			oldest--
		}
	}
	return w.Op.IsSend() && h.Op.IsSend() && h.MSN == oldest
}

func statusOf(cause wire.Cause, op provider.Opcode) provider.Status {
	switch {
	case cause.Protection():
		return provider.StatusRemoteAccess
	case cause == wire.CauseNoBuffer && op.IsSend():
		return provider.StatusRNRRetryExceeded
	case cause.Invalid():
		return provider.StatusRemoteInvalid
	}
	return provider.StatusRemoteOperation
}

// end takes the end of the stream.
func (c *Conn) end(err error) {
	switch {
	case err != io.EOF || c.cut != nil:
		c.lose(cmp.Or(c.cut, err))
	case c.in.len() > 0 || c.continues:
		c.endWith("%s has disconnected in the middle of a message", c.peer)
		c.pair.Break(c.ending.Error())
	default:
		c.endWith("%s has disconnected", c.peer)
		c.pair.End(c.ending.Error())
	}
}

// lose ends a connection whose stream has failed.
func (c *Conn) lose(err error) {
	c.cut = err
	if errors.Is(err, syscall.ETIMEDOUT) {
		c.pair.NoteTimeout()
	}
	c.endWith("the connection with %s is lost: %v", c.peer, err)
	if c.pair.Requester().Busy() {
		c.pair.Requester().Fail(provider.StatusRetryExceeded, c.ending.Error())
	} else {
		c.pair.Break(c.ending.Error())
	}
	c.host.giveBack(&c.out)
}
