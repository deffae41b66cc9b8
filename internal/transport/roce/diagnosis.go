package roce

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/ib"
)

// clues are what a silence has shown of its cause.
type clues struct {
	strayNAK      bool // A NAK has named expectedThere, which is not in flight.
	expectedThere ib.PSN
	sounded       bool // A small packet has followed the large ones.
	echoed        bool // The peer has answered since then.
}

// packetSize is the payload of the oldest request's packets, or of their responses.
func (r *recovery) packetSize() int {
	return min(r.queue.Request(r.queue.Completed()).Length, r.qp.mtu)
}

// sound tells a path that drops large packets from a peer that has gone.
func (r *recovery) sound() {
	if r.packetSize() > int(provider.MinMTU) && r.requester.emitProbe() {
		r.clues.sounded = true
	}
}

func (q *qpContext) peerName() string {
	return fmt.Sprintf("QP %#x at %v", q.attr.DestQPN, q.path.dest)
}

func (r *recovery) diagnosis() string {
	peer, size := r.qp.peerName(), r.packetSize()
	switch {
	case r.out.fullSince != 0:
		return fmt.Sprintf("packets to %s cannot be sent: the socket stays full (is it sending to hosts that are down? Raise net.core.wmem_max)", peer)
	case errors.Is(r.out.sendError, syscall.EMSGSIZE):
		return fmt.Sprintf("packets of %d bytes to %s cannot be sent: %v (is the path MTU too large?)", size, peer, r.out.sendError)
	case r.out.sendError != nil:
		return fmt.Sprintf("packets to %s cannot be sent: %v", peer, r.out.sendError)
	case r.clues.strayNAK:
		return fmt.Sprintf("%s expects PSN %#x, and this end is at %#x (were the endpoints exchanged, and both ends connected anew?)", peer, uint32(r.clues.expectedThere), uint32(r.requester.psn(r.requester.acked)))
	}
	took := r.silence.Round(10 * time.Millisecond)
	return fmt.Sprintf("nothing acknowledged by %s in %v, of %d packets with up to %d bytes (%s)", peer, took, r.requester.unheard, size, r.hint())
}

func (r *recovery) hint() string {
	switch {
	case r.clues.echoed:
		return "it answers small ones: does the path drop large packets? Try a smaller MTU"
	case r.qp.heard && r.vigil.owner.Present:
		return "its process runs: has that QP failed, or been closed or reset?"
	case r.qp.heard:
		return "it has fallen silent: has its QP failed or closed, its process ended or stopped, or the network gone down? WEFT_PATIENCE waits longer"
	}
	return "is the peer connected to this QP, with this PSN, and is UDP port 4791 open both ways?"
}
