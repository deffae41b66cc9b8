package ibcm

import (
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// Disconnect begins to end a connection, unless that has begun.
func (e *Engine) Disconnect(now time.Time, c *Conn) error {
	switch c.state {
	case established:
		e.ask(now, c, dreqSent, &mad.DREQ{IDs: c.ids, QPN: c.peerQPN()})
	case dreqSent, ended:
	default:
		return c.expect(established, "disconnect")
	}
	return nil
}

// Close gives a Conn up, in any state, and tells the peer. Its further events have
// no owner. Every request must be closed, unless it is accepted or rejected.
func (e *Engine) Close(now time.Time, c *Conn) {
	c.Owner = nil
	c.decide()
	switch c.state {
	case reqSent:
		e.end(now, c, c.refusal(mad.ReasonTimeout, nil))
	case reqReceived:
		e.end(now, c, c.refusal(mad.ReasonNoService, nil))
	case repSent, repReceived:
		e.end(now, c, c.refusal(mad.ReasonConsumer, nil))
	case established:
		e.Disconnect(now, c)
	}
}

// Sever ends a Conn whose channel is gone, and with it all duplicates.
func (e *Engine) Sever(now time.Time, c *Conn, cause error) {
	if c.state != ended {
		e.fail(now, c, nil, cause)
	}
	e.forget(c)
}

// connects reports whether set-up has come far enough to connect a QP of this end, and that one.
func (c *Conn) connects(qpn uint32) bool {
	return c.state != reqSent && c.state != reqReceived && qpn == c.ownQPN()
}

func (e *Engine) receiveDREQ(now time.Time, from Peer, tid mad.TID, m *mad.DREQ) {
	c := e.find(from, m.IDs)
	live := c != nil && c.state != ended
	if live && !c.connects(m.QPN) {
		return
	}
	// Answered even if the connection is unknown, since the first answer may be lost.
	e.reply(from, tid, &mad.DREP{IDs: swap(m.IDs)})
	if !live {
		return
	}
	if c.state == repSent { // It has overtaken the RTU.
		e.confirm(c)
	}
	e.fail(now, c, nil, provider.Errorf(provider.ErrDisconnected, "the peer has disconnected"))
}

func (e *Engine) receiveDREP(now time.Time, from Peer, m *mad.DREP) {
	if c := e.find(from, m.IDs); c != nil && c.state == dreqSent {
		e.fail(now, c, nil, provider.Errorf(provider.ErrDisconnected, "this end has disconnected"))
	}
}
