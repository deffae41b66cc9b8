package roce

import (
	"time"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// The window counts packets. It doubles each round trip up to its threshold, and
// then grows by windowStep. A loss or a CNP cuts it by a quarter, once in a round
// trip, but not below one burst: a loss costs the whole window again, so that is
// penalty enough. Only repeated timeouts, or losses in quick succession, close it further.
const (
	maxWindowBytes = 512 << 10
	maxWindow      = 512
	firstWindow    = 32
	windowStep     = 2

	// paceTime stands for the round trip of UC and UD, which have none. While their
	// window is not fully open, they send one window in each paceTime.
	paceTime = 100 * time.Microsecond
	// cnpGap is the least time between two CNPs to a peer.
	cnpGap = 50 * time.Microsecond
)

type congestion struct {
	window, threshold, widest int
	credit                    int      // packets acknowledged since the window last grew
	cutAt                     position // the window is not cut again before this is acknowledged
	lostAt                    position // of the last loss
	run                       float32  // the mean distance between losses
	paced                     int      // packets sent in this paceTime

	closed closure

	pausedUntil Instant // no requests are sent before it, unless it is Never
	lastCNP     Instant
}

// closure is what timeouts have taken from the window, until it is known whether they were right.
type closure struct {
	window, threshold int           // before; zero if nothing was taken
	after             time.Duration // so much silence
}

// closeWindow answers repeated timeouts.
func (c *Conn) closeWindow(silence time.Duration) {
	if c.closed.window == 0 {
		c.closed = closure{c.window, c.threshold, silence}
	}
	c.cut(c.oneBurst())
	c.window = min(c.window, 2)
}

// reopen undoes closeWindow, for a peer that was only slow or far.
func (c *Conn) reopen() {
	c.window = max(c.window, c.closed.window)
	c.threshold = max(c.threshold, c.closed.threshold)
	c.closed = closure{}
}

func (c *Conn) startWindow() {
	c.widest = min(maxWindowBytes/c.mtu, maxWindow)
	c.window, c.threshold, c.run = firstWindow, c.widest, firstWindow
	if c.service != ib.RC {
		c.window = c.widest
	}
}

func (c *Conn) oneBurst() int { return min(64<<10/c.mtu, link.MaxSegments) }

func (c *Conn) grow(acknowledged int) {
	if c.window < c.threshold {
		c.window = min(c.window+acknowledged, c.threshold)
	} else if c.credit += acknowledged; c.credit >= c.window {
		c.window, c.credit = min(c.window+windowStep, c.widest), 0
	}
}

func (c *Conn) cut(floor int) {
	if c.acked >= c.cutAt {
		c.cutAt = c.highest
		c.threshold = max(c.window*3/4, floor)
		c.window = min(c.window, c.threshold)
	}
}

// fitToLosses keeps the window near the number of packets that get through between
// two losses, since all beyond that are sent in vain. On a path that reorders,
// that is very few.
func (c *Conn) fitToLosses() {
	c.run += (float32(min(c.acked-c.lostAt, 4*maxWindow)) - c.run) / 4
	c.lostAt = c.acked
	if fit := max(int(2*c.run), 2); c.window > fit {
		c.window, c.threshold = fit, fit
	}
}

// heedCNP goes below one burst, since a mark, unlike a loss, always means congestion.
func (c *Conn) heedCNP() {
	c.pair.Count(queue.CountCNPsReceived)
	c.closed = closure{}
	c.cut(1)
}

// pace counts a UC or UD packet.
func (c *Conn) pace() {
	if c.window < c.widest {
		if c.paced++; c.paced >= c.window {
			c.paced, c.window = 0, min(c.window+windowStep, c.widest)
			c.pause(paceTime)
		}
	}
}

func (c *Conn) paused() bool { return c.pausedUntil != Never }

// pause stops requests for a time, or with zero until others have had the lock.
func (c *Conn) pause(d time.Duration) {
	if until := c.now + d; !c.paused() || until > c.pausedUntil {
		c.pausedUntil = until
	}
}

func (c *Conn) unpause() { c.pausedUntil, c.awaitsReceiver = Never, false }

// ecnCapable lets switches mark packets in place of dropping them.
func ecnCapable(trafficClass uint8) uint8 {
	if trafficClass&link.ECNMask == 0 {
		return trafficClass | link.ECNCapable
	}
	return trafficClass
}

func (c *Conn) answerECN(e *endpoint, a *arrival) {
	if a.burst.TrafficClass&link.ECNMask != link.ECNMarked || c.lastCNP != 0 && c.now-c.lastCNP < cnpGap {
		return
	}
	c.lastCNP = c.now
	to, qpn := c.path, c.pair.Attr().DestQPN
	if c.service == ib.UD {
		to, qpn = path{e, a.burst.Source, a.burst.TrafficClass, defaultHopLimit}, provider.QPN(a.SrcQPN)
	}
	to.trafficClass &^= link.ECNMask
	if c.put(&to, &ib.Packet{Opcode: ib.CNP, BECN: true, DestQPN: uint32(qpn)}) {
		c.pair.Count(queue.CountCNPsSent)
	}
}
