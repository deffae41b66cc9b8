package roce

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// prober is the part of a Conn that serves a keep-alive.
type prober struct {
	receivedAtProbe uint64 // the pair's count of packets, when Probe was last called
	probing         bool   // the last probe has had no answer
}

// Probe reports whether a packet has come since it was last called. If none has, it sends a probe.
func (c *Conn) Probe() bool {
	received := c.pair.Counted(queue.CountPacketsReceived)
	if received != c.receivedAtProbe || c.halted || c.pair.Attr().State != provider.StateRTS {
		c.receivedAtProbe = received
		return true
	}
	c.now = c.host.Now()
	c.probing = c.putProbe()
	c.Flush()
	return false
}

// putProbe queues an empty write with a PSN that the peer has had. A responder acknowledges such
// a duplicate, and carries nothing out, so neither program sees it.
func (c *Conn) putProbe() bool {
	probe := ib.Packet{Opcode: ib.WriteOnly, DestQPN: uint32(c.pair.Attr().DestQPN), PSN: c.psn(c.acked).Add(-1), AckReq: true}
	return c.put(&c.path, &probe)
}

// isProbe reports whether a duplicate request is a probe, and so no sign of loss.
func (a *arrival) isProbe() bool { return a.Opcode == ib.WriteOnly && a.Length == 0 && a.Key == 0 }
