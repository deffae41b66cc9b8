package queue

import (
	"time"

	"github.com/weft/weft/internal/provider"
)

// Anybody can send to a UD or raw packet QP, so nothing that arrives there may fail it. What does
// not fit its receive is dropped and counted, and the receive stays.

func (r *Responder) beginDatagram(k *Packet) Verdict {
	if k.QKey != r.pair.attr.QKey {
		r.Drop(DropBadQKey)
		return Done
	}
	switch r.holdReceiveFor(len(k.Data) + k.Rest) {
	case noneWaits:
		return NoReceive
	case tooSmall:
		r.Drop(DropTooLong)
		return Done
	}
	r.family = 0
	if len(k.Data) > 0 && k.Data[0] == 0 { // An IPv4 header fills only the second half of the GRH.
		r.family = provider.WCIPv4
	}
	r.openRequest(k.Op)
	return Done
}

// Stamps reports whether RespondFrame has a use for the time of arrival. It needs no lock.
func (r *Responder) Stamps() bool { return r.done.cq.clock != nil }

// RespondFrame is Respond, for a raw packet QP in any state. arrived is zero if it is not known.
func (r *Responder) RespondFrame(frame []byte, arrived time.Duration) {
	if !r.pair.Receiving() {
		r.pair.Count(DropNotReady)
		return
	}
	if arrived == 0 && r.RespondShort(frame, 0, 0) {
		return
	}
	switch r.holdReceiveFor(len(frame)) {
	case noneWaits:
		r.pair.Count(DropNoReceive)
	case tooSmall:
		r.pair.Count(DropTooLong)
	case fits:
		verdict := r.Respond(&Packet{Op: provider.OpSend, First: true, Last: true, Data: frame})
		if verdict == Done {
			r.done.last().Timestamp = arrived
		}
	}
}
