package iwarp

import (
	"cmp"

	"github.com/weft/weft/internal/clock"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// Conn implements queue.Transport on a stream. It tells the stream what to wait for, and gives its
// parts their turns. All of it is under its pair's lock.
type Conn struct {
	qp        qpContext
	out       output
	ending    ending
	requester requester
	responder responder
	sender    sender
	receiver  receiver
	opening   opening
	watchdog  watchdog

	peerHas  provider.Features
	interest link.Interest
	aside    bool   // Pollers read the stream unasked.
	onReady  func() // This is ready, bound once.
}

// qpContext is what all parts of a Conn know of their QP.
type qpContext struct {
	host   *Host
	pair   *queue.Pair
	stream link.Stream
	crc    bool
	notify func(provider.CMEvent)
	halted bool
}

// live reports whether the conn may still use its pair.
func (q *qpContext) live() bool { return !q.halted && q.pair.Receiving() }

// start makes the transport of a pair in INIT, whose lock it needs.
func (h *Host) start(pair *queue.Pair, stream link.Stream, terms terms, notify func(provider.CMEvent)) *Conn {
	_, peer := stream.Addrs()
	c := &Conn{qp: qpContext{host: h, pair: pair, stream: stream, crc: terms.crc, notify: notify}, peerHas: terms.peerHas}
	c.out = output{qp: &c.qp, mss: max(stream.MSS(), minMSS)}
	c.ending = ending{qp: &c.qp, out: &c.out, requester: &c.requester, peer: peer.String()}
	c.requester = requester{queue: pair.Requester(), out: &c.out}
	c.responder = responder{qp: &c.qp, queue: pair.Responder(), out: &c.out, ending: &c.ending}
	c.sender = sender{qp: &c.qp, out: &c.out, requester: &c.requester, responder: &c.responder}
	c.receiver.conn, c.opening.conn = c, c
	c.watchdog.conn, c.onReady = c, c.ready
	stream.WaitAtLeast(pair.Persistence().Patience)
	pair.Establish(c, peer.Addr().As16(), terms.readsIn, terms.readsOut)
	return c
}

// locked runs step under the pair's lock, if the conn is live.
func (c *Conn) locked(step func()) {
	c.qp.pair.Lock()
	defer c.qp.pair.Unlock()
	if c.qp.live() {
		step()
	}
}

// held reports whether the opening still forbids messages.
func (c *Conn) held() bool { return c.opening.awaitsPeer || c.requester.awaitsReadyAnswer }

// ready is the stream's handler.
func (c *Conn) ready() {
	c.qp.host.served++
	c.qp.host.last = c
	c.qp.pair.Lock()
	defer c.qp.pair.Unlock()
	if c.qp.live() {
		// Back-pressure starts only here, since most sends find their receive a moment later.
		c.receiver.paused = c.responder.waits()
		c.receiver.receive()
		c.transmit()
	}
}

// poll looks for bytes. It reports whether there were any, and whether to look again. With
// aside set the stream leaves the set, where it costs each sender a wake-up.
func (c *Conn) poll(aside bool) (worked, steady bool) {
	c.qp.pair.Lock()
	defer c.qp.pair.Unlock()
	if !c.qp.live() || c.sender.blocked {
		return false, false
	}
	worked = c.receiver.receive()
	if worked || aside != c.aside {
		c.aside = aside
		c.transmit()
	}
	return worked, true
}

// rejoin brings the stream back into the set.
func (c *Conn) rejoin() {
	c.locked(func() {
		c.aside = false
		c.update()
	})
}

func (c *Conn) transmit() {
	if c.qp.live() {
		c.sender.send(c.held())
		c.update()
	}
}

// update tells the stream and the watchdog what the conn waits for.
func (c *Conn) update() {
	var interest link.Interest
	if !c.receiver.paused && !c.aside {
		interest |= link.Readable
	}
	if c.sender.blocked {
		interest |= link.Writable
	}
	if interest != c.interest {
		if err := c.qp.stream.Want(interest, c.onReady); err != nil {
			c.ending.lose(err)
		}
		c.interest = interest
	}
	c.watchdog.watch()
}

// Transmit implements queue.Transport.
func (c *Conn) Transmit() {
	if !c.sender.blocked && !c.held() {
		c.transmit()
	}
}

// Collect implements queue.Transport. Only TCP acknowledges.
func (c *Conn) Collect() { c.Transmit() }

// Resume implements queue.Transport.
func (c *Conn) Resume() {
	if c.qp.live() {
		c.responder.starved, c.receiver.paused = false, false
		c.responder.postponed, c.responder.replyWaits = false, false
		c.responder.byResponse = false
		c.receiver.consume()
		c.receiver.release()
		c.transmit()
	}
}

// InTransit implements queue.BufferedTransport.
func (c *Conn) InTransit() bool {
	if !c.qp.live() {
		return true
	}
	pending, _ := c.qp.stream.Undelivered()
	return pending
}

// disconnect ends the connection in order. It takes and releases the pair's lock.
func (c *Conn) disconnect() { c.locked(func() { c.qp.pair.End("this end has disconnected") }) }

// Halt implements queue.Transport. The stream lingers, so that what is complete still arrives.
func (c *Conn) Halt() {
	h, notify := c.qp.host, c.qp.notify
	c.qp.halted = true
	stop(c.watchdog.timer)
	stop(c.opening.timer)
	h.giveBack(&c.receiver.in)
	event := provider.CMEvent{Type: provider.CMDisconnected, Err: c.ending.reason}
	if c.opening.awaited != 0 {
		event.Type = provider.CMFailed
	}
	var told func()
	if event.Err != nil {
		notify(event)
	} else { // This end has chosen to, and hears when the peer knows.
		event.Err = provider.Errorf(provider.ErrDisconnected, "%s", cmp.Or(c.qp.pair.Cause(), "this end's QP is closed or has failed"))
		told = func() { notify(event) }
	}
	(&lingerer{host: h, ended: told, stream: c.qp.stream, out: c.out.staged}).start()
	c.out.staged = nil
}

func stop(timer clock.Timer) {
	if timer != nil {
		timer.Stop()
	}
}
