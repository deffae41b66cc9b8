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
	unheard       int  // packets sent
	strayNAK      bool // a NAK has named expectedThere, outside the window
	expectedThere ib.PSN
	sounded       bool // a small packet has followed the large ones
	echoed        bool // and the peer has answered since
}

// packetSize is the payload of the oldest request's packets, or of their responses.
func (c *Conn) packetSize() int {
	return min(c.pair.Requester().Request(c.pair.Requester().Completed()).Length, c.mtu)
}

// sound tells a path that drops large packets from a peer that has gone.
func (c *Conn) sound() {
	if c.packetSize() > int(provider.MinMTU) && c.putProbe() {
		c.sounded = true
	}
}

func (c *Conn) peerName() string {
	return fmt.Sprintf("QP %#x at %v", c.pair.Attr().DestQPN, c.path.dest)
}

func (c *Conn) diagnosis() string {
	peer, size := c.peerName(), c.packetSize()
	switch {
	case c.fullSince != 0:
		return fmt.Sprintf("packets to %s cannot be sent: the socket stays full (is it sending to hosts that are down? Raise net.core.wmem_max)", peer)
	case errors.Is(c.sendError, syscall.EMSGSIZE):
		return fmt.Sprintf("packets of %d bytes to %s cannot be sent: %v (is the path MTU too large?)", size, peer, c.sendError)
	case c.sendError != nil:
		return fmt.Sprintf("packets to %s cannot be sent: %v", peer, c.sendError)
	case c.strayNAK:
		return fmt.Sprintf("%s expects PSN %#x, and this end is at %#x (were the endpoints exchanged, and both ends connected anew?)", peer, uint32(c.expectedThere), uint32(c.psn(c.acked)))
	}
	took := c.silence.Round(10 * time.Millisecond)
	return fmt.Sprintf("nothing acknowledged by %s in %v, of %d packets with up to %d bytes (%s)", peer, took, c.unheard, size, c.hint())
}

func (c *Conn) hint() string {
	switch {
	case c.echoed:
		return "it answers small ones: does the path drop large packets? Try a smaller MTU"
	case c.heard && c.owner.Present:
		return "its process runs: has that QP failed, or been closed or reset?"
	case c.heard:
		return "it has fallen silent: has its QP failed or closed, its process ended or stopped, or the network gone down? WEFT_PATIENCE waits longer"
	}
	return "is the peer connected to this QP, with this PSN, and is UDP port 4791 open both ways?"
}
