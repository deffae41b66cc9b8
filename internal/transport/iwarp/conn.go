package iwarp

import (
	"time"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// Conn implements queue.Transport on a stream. Its fields are under its pair's lock.
type Conn struct {
	host   *Host
	pair   *queue.Pair
	stream link.Stream
	peer   string // its address
	crc    bool
	notify func(provider.CMEvent)

	interest link.Interest
	aside    bool   // pollers read the stream unasked
	onReady  func() // ready, bound once

	// Nothing is sent while the conn is held: until the peer's first FPDU, or on the active
	// side until the answer to a ready-to-receive read.
	held         bool
	awaited      wire.Ready // what that first FPDU must be, if it is a ready-to-receive message
	awaitsAnswer bool

	sender
	receiver
	watchdog

	ending error // why the peer or the stream has ended the connection
	halted bool
}

// firstWait is how long the passive side holds back its requests for a peer that has not
// asked for peer-to-peer mode. MPA has it wait for ever (RFC 5044, 7.1.2), but siw does not,
// and programs in which the server speaks first rely on that.
const firstWait = 250 * time.Millisecond

// start makes the link of a pair in INIT, whose lock it needs.
func (h *Host) start(pair *queue.Pair, stream link.Stream, terms terms, notify func(provider.CMEvent)) *Conn {
	_, peer := stream.Addrs()
	c := &Conn{host: h, pair: pair, stream: stream, peer: peer.String(), crc: terms.crc, notify: notify}
	c.onReady, c.mss = c.ready, max(stream.MSS(), minMSS)
	c.held = true
	stream.WaitAtLeast(pair.Persistence().Patience)
	pair.Establish(c, peer.Addr().As16(), terms.readsIn, terms.readsOut)
	return c
}

// lead starts the active side.
func (c *Conn) lead(ready wire.Ready) {
	c.held = false
	switch ready {
	case wire.ReadyWrite:
		c.stage(&wire.Header{Op: wire.OpWrite, Last: true, STag: readyTag}, nil)
	case wire.ReadySend:
		c.sends++
		c.stage(&wire.Header{Op: wire.OpSend, Last: true, MSN: c.sends}, nil)
	case wire.ReadyRead:
		c.stageRead(0, readyTag, 0)
		c.held, c.awaitsAnswer = true, true // it takes one of the reads that the peer allows
	}
	if ready&(wire.ReadyWrite|wire.ReadyRead) != 0 {
		c.soon(c.nudge)
	}
	c.transmit()
}

// nudge sends an empty write to a peer that has said nothing. siw overlooks what comes just
// after its reply, until more does.
func (c *Conn) nudge() {
	if c.bytesIn == 0 && !c.blocked && c.pair.Requester().Offset() == 0 && c.cut == nil {
		c.stage(&wire.Header{Op: wire.OpWrite, Last: true, STag: readyTag}, nil)
	}
}

// soon runs step after firstWait, and then transmits.
func (c *Conn) soon(step func()) {
	c.holdTimer = time.AfterFunc(firstWait, func() {
		c.pair.Lock()
		defer c.pair.Unlock()
		if c.live() {
			step()
			c.transmit()
		}
	})
}

// readyTag is in a ready-to-receive message, which names no memory. Some NICs refuse 0.
const readyTag = 1

// follow starts the passive side, and sends the reply.
func (c *Conn) follow(reply *wire.Frame) {
	out := c.host.borrow(&c.out)
	out.to = len(reply.Append(out.room[:0]))
	if c.awaited = reply.Ready; c.awaited == 0 {
		c.notify(provider.CMEvent{Type: provider.CMEstablished})
		c.soon(func() { c.held = false })
	}
	c.transmit()
}

// InTransit implements queue.BufferedTransport.
func (c *Conn) InTransit() bool {
	if !c.live() {
		return true
	}
	pending, _ := c.stream.Undelivered()
	return pending
}

// live reports whether the conn may still use its pair.
func (c *Conn) live() bool { return !c.halted && c.pair.Receiving() }

// ready is the stream's handler.
func (c *Conn) ready() {
	c.host.served++
	c.host.last = c
	c.pair.Lock()
	defer c.pair.Unlock()
	if !c.live() {
		return
	}
	// Back-pressure starts only here, since most sends find their receive a moment later.
	c.paused = c.starved
	c.receive()
	c.transmit()
}

// poll looks for bytes. It reports whether there were any, and whether to look again. With
// aside set the stream leaves the set, where it costs each sender a wake-up.
func (c *Conn) poll(aside bool) (worked, steady bool) {
	c.pair.Lock()
	defer c.pair.Unlock()
	if !c.live() || c.blocked {
		return false, false
	}
	if worked = c.receive(); worked || aside != c.aside {
		c.aside = aside
		c.transmit()
	}
	return worked, true
}

// rejoin brings the stream back into the set.
func (c *Conn) rejoin() {
	c.pair.Lock()
	defer c.pair.Unlock()
	if c.aside = false; c.live() {
		c.update()
	}
}

// update tells the stream and the watchdog what the conn waits for.
func (c *Conn) update() {
	var interest link.Interest
	if !c.paused && !c.aside {
		interest |= link.Readable
	}
	if c.blocked {
		interest |= link.Writable
	}
	if interest != c.interest {
		if err := c.stream.Want(interest, c.onReady); err != nil {
			c.lose(err)
		}
		c.interest = interest
	}
	c.watch()
}

// Transmit implements queue.Transport.
func (c *Conn) Transmit() {
	if !c.blocked && !c.held {
		c.transmit()
	}
}

// Collect implements queue.Transport. Only TCP acknowledges.
func (c *Conn) Collect() { c.Transmit() }

// Resume implements queue.Transport.
func (c *Conn) Resume() {
	if c.live() {
		c.starved, c.paused = false, false
		c.consume()
		c.release()
		c.transmit()
	}
}

// Disconnect ends the connection in order. It takes and releases the pair's lock.
func (c *Conn) Disconnect() {
	c.pair.Lock()
	defer c.pair.Unlock()
	if !c.halted {
		c.pair.End("this end has disconnected")
	}
}

// Halt implements queue.Transport. The stream lingers, so that what is complete still arrives.
func (c *Conn) Halt() {
	c.halted = true
	c.stopWatching()
	c.host.giveBack(&c.in)
	event, notify := provider.CMEvent{Type: provider.CMDisconnected, Err: c.ending}, c.notify
	if c.awaited != 0 {
		event.Type = provider.CMFailed
	}
	var told func()
	if c.ending != nil {
		notify(event)
	} else { // this end has chosen to, and hears when the peer knows
		event.Err = provider.Errorf(provider.ErrDisconnected, "this end's QP is closed or has failed")
		if cause := c.pair.Cause(); cause != "" {
			event.Err = provider.Errorf(provider.ErrDisconnected, "%s", cause)
		}
		told = func() { notify(event) }
	}
	c.host.linger(c.stream, c.out, told)
	c.out = nil
}
