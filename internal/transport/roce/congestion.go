package roce

import (
	"time"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

const (
	maxCwndBytes = 512 << 10
	maxCwnd      = 512
	firstCwnd    = 32
	cwndStep     = 2

	// paceTime stands for the round trip of UC and UD, which have none. While their
	// cwnd is not fully open, they send one cwnd in each paceTime.
	paceTime = 100 * time.Microsecond
	// cnpGap is the least time between two CNPs to a peer.
	cnpGap = 50 * time.Microsecond
)

// congestion decides how many packets may be in flight, which is cwnd. That doubles each round trip
// up to its threshold, and then grows by cwndStep. A loss or a CNP cuts it by a quarter, once in a
// round trip. A loss does not take it below one burst, since sending all of it again is penalty
// enough. Only repeated timeouts, or losses in quick succession, close it further.
type congestion struct {
	cwnd, threshold  int
	widest, oneBurst int
	credit           int      // So many packets were acknowledged since cwnd last grew.
	cutAt            position // There is no other cut before this is acknowledged.
	lostAt           position // The last loss was here.
	run              float32  // This is the mean distance between losses.
	paced            int      // So many packets were sent in this paceTime.
	closed           closure
}

// closure is the state before timeouts closed cwnd, until it is known whether they were right. It is
// zero if they have not.
type closure struct {
	cwnd, threshold int
	silence         time.Duration
}

func newCongestion(qp *qpContext) congestion {
	widest := min(maxCwndBytes/qp.mtu, maxCwnd)
	c := congestion{cwnd: firstCwnd, threshold: widest, widest: widest, oneBurst: min(64<<10/qp.mtu, link.MaxSegments), run: firstCwnd}
	if qp.service != ib.RC {
		c.cwnd = widest
	}
	return c
}

func (c *congestion) grow(acknowledged int) {
	if c.cwnd < c.threshold {
		c.cwnd = min(c.cwnd+acknowledged, c.threshold)
		return
	}
	c.credit += acknowledged
	if c.credit >= c.cwnd {
		c.cwnd, c.credit = min(c.cwnd+cwndStep, c.widest), 0
	}
}

func (c *congestion) cut(inFlight span, floor int) {
	if inFlight.first >= c.cutAt {
		c.cutAt = inFlight.end
		c.threshold = max(c.cwnd*3/4, floor)
		c.cwnd = min(c.cwnd, c.threshold)
	}
}

// heedLoss also keeps cwnd near the number of packets that get through between two losses, since
// all beyond that are sent in vain. On a path that reorders, that is very few.
func (c *congestion) heedLoss(inFlight span) {
	c.cut(inFlight, c.oneBurst)
	c.run += (float32(min(inFlight.first-c.lostAt, 4*maxCwnd)) - c.run) / 4
	c.lostAt = inFlight.first
	if fit := max(int(2*c.run), 2); c.cwnd > fit {
		c.cwnd, c.threshold = fit, fit
	}
}

// heedCNP goes below one burst, since a mark, unlike a loss, always means congestion.
func (c *congestion) heedCNP(inFlight span) {
	c.closed = closure{}
	c.cut(inFlight, 1)
}

// close answers repeated timeouts.
func (c *congestion) close(inFlight span, silence time.Duration) {
	if c.closed.cwnd == 0 {
		c.closed = closure{c.cwnd, c.threshold, silence}
	}
	c.cut(inFlight, c.oneBurst)
	c.cwnd = min(c.cwnd, 2)
}

// reopen undoes close, for a peer that was only slow or far.
func (c *congestion) reopen() {
	c.cwnd = max(c.cwnd, c.closed.cwnd)
	c.threshold = max(c.threshold, c.closed.threshold)
	c.closed = closure{}
}

// pace counts a UC or UD packet, and pauses the output after each cwnd of them.
func (c *congestion) pace(out *output) {
	if c.cwnd >= c.widest {
		return
	}
	c.paced++
	if c.paced >= c.cwnd {
		c.paced, c.cwnd = 0, min(c.cwnd+cwndStep, c.widest)
		out.pause(paceTime)
	}
}

// ecnCapable lets switches mark packets in place of dropping them.
func ecnCapable(trafficClass uint8) uint8 {
	if trafficClass&link.ECNMask == 0 {
		return trafficClass | link.ECNCapable
	}
	return trafficClass
}

// answerECN sends a CNP for a packet that a switch has marked.
func (o *output) answerECN(e *endpoint, a *arrival) {
	qp := o.qp
	if a.burst.TrafficClass&link.ECNMask != link.ECNMarked || o.lastCNP != 0 && qp.now-o.lastCNP < cnpGap {
		return
	}
	o.lastCNP = qp.now
	to, qpn := qp.path, qp.attr.DestQPN
	if qp.service == ib.UD {
		to, qpn = path{e, a.burst.Source, a.burst.TrafficClass, defaultHopLimit}, provider.QPN(a.SrcQPN)
	}
	to.trafficClass &^= link.ECNMask
	if o.put(&to, &ib.Packet{Opcode: ib.CNP, BECN: true, DestQPN: uint32(qpn)}) {
		qp.count(queue.CountCNPsSent)
	}
}
