package iwarp

import (
	"fmt"
	"time"

	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// ticks is how many looks the watchdog takes in a Timeout.
const ticks = 20

// watchdog ends a conn's waits. It ticks only while there is one, and the data path reads
// no clock. A peer's process may pause for any time, since its kernel answers for it: only a
// silent host ends an established conn. TCP's keep-alive finds that while nothing is on its way.
type watchdog struct {
	timer, holdTimer  *time.Timer
	ticking           bool
	bytesIn, bytesOut uint64
	delivered         uint64   // bytesOut, when the peer's host last had all of it
	limbo, hunger     int      // in ticks
	waiting           wire.MSN // the last send that was counted as waiting
}

// inLimbo reports whether the conn is still to be established, or still to hear of its end.
func (c *Conn) inLimbo() bool { return c.awaited != 0 || c.cut != nil }

func (c *Conn) waits() bool { return c.delivered != c.bytesOut || c.starved || c.inLimbo() }

func (c *Conn) watch() {
	if c.ticking || !c.waits() {
		return
	}
	c.ticking = true
	if period := c.host.Timeout / ticks; c.timer == nil {
		c.timer = time.AfterFunc(period, c.tick)
	} else {
		c.timer.Reset(period)
	}
}

func (c *Conn) stopWatching() {
	for _, t := range [...]*time.Timer{c.timer, c.holdTimer} {
		if t != nil {
			t.Stop()
		}
	}
}

func (c *Conn) starve() {
	if c.starved = true; c.waiting != c.receives+1 {
		c.waiting = c.receives + 1
		c.pair.Count(queue.CountRNRWaits)
	}
}

func (c *Conn) tick() {
	c.pair.Lock()
	defer c.pair.Unlock()
	if c.ticking = false; !c.live() {
		return
	}
	pending, err := c.stream.Undelivered()
	if !pending {
		c.delivered = c.bytesOut
	}
	awaitsOtherHost := c.awaited != 0 && !c.host.isLocal(c.stream)
	if c.starved { // and so does not listen
		c.hunger++
	} else if c.cut != nil || awaitsOtherHost {
		c.limbo++
	}
	switch {
	case err != nil:
		c.lose(fmt.Errorf("%w: its host has answered nothing for %v: check the network, or set WEFT_PATIENCE", err, max(c.host.Timeout, c.pair.Persistence().Patience)))
	case c.hunger > ticks/2:
		c.pair.Count(queue.DropNoReceive)
		c.endWith("a send from %s found no receive in %v: post receives earlier, or raise the timeout in WEFT_IWARP", c.peer, c.host.patience())
		c.terminate(wire.CauseNoBuffer, c.in.bytes())
		c.pair.Break(c.ending.Error())
	case c.limbo >= ticks:
		c.lose(fmt.Errorf("nothing has moved for %v: see whether the peer is stopped, or raise the timeout in WEFT_IWARP", c.host.Timeout))
	default:
		c.watch()
	}
}
