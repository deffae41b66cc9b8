package queue

import (
	"time"

	"github.com/weft/weft/internal/provider"
)

// RespondFrame is Respond, for a raw packet QP in any state. A stranger's frame must not fail
// the pair, so one that is too long is dropped. arrived is zero if it is not known.
func (p *Pair) RespondFrame(frame []byte, arrived time.Duration) {
	if !p.Receiving() {
		p.Counts[DropNotReady]++
		return
	}
	if arrived == 0 && p.RespondShort(frame, 0, 0) {
		return
	}
	switch p.holdReceiveFor(len(frame)) {
	case noneWaits:
		p.Counts[DropNoReceive]++
	case tooSmall:
		p.Counts[DropTooLong]++
	case fits:
		if p.Respond(&Packet{Op: provider.OpSend, First: true, Last: true, Data: frame}) == Done {
			p.received[len(p.received)-1].Timestamp = arrived
		}
	}
}
