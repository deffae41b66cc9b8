package ibcm

import (
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// ackDelayCode tells the dialer that acknowledgements may take 134 ms.
const ackDelayCode = 15

func (e *Engine) receiveREQ(now time.Time, from Peer, tid mad.TID, m *mad.REQ) {
	if c := e.requests[remote[mad.ID]{from, m.Sender}]; c != nil {
		e.answerAgain(c)
		return
	}
	rej := &mad.REJ{IDs: mad.IDs{Receiver: m.Sender}, About: mad.AboutREQ}
	listener := e.listeners[Service{from.Local, m.Service}]
	header, badHeader := mad.ParseIPHeader(m.Private[:])
	stale := e.qps[remote[uint32]{from, m.QPN}]
	switch {
	case listener == nil || provider.PortSpace(m.Service.Space()) != provider.PortSpaceTCP:
		rej.Reason = mad.ReasonNoService
	case m.Transport != mad.TransportRC || m.ExtendedTransport != 0:
		rej.Reason = mad.ReasonTransport
	case m.Path.LocalGID != from.Remote || m.Path.RemoteGID != from.Local:
		rej.Reason = mad.ReasonGID
	case badHeader != nil || m.Sender == 0:
		rej.Reason = mad.ReasonUnsupported
	case stale != nil: // A QP has one connection, so the peer has forgotten the old one.
		rej.Reason = mad.ReasonStale
		e.dropStale(now, stale)
	case listener.pending >= listener.Backlog:
		e.host.Dropped() // The peer repeats it.
		return
	case e.full():
		rej.Reason = mad.ReasonNoResources
	default:
		if mtu := mad.MTUOf(int(e.host.MTU(from))); m.MTU.Bytes() == 0 || m.MTU > mtu {
			rej.Reason = mad.ReasonMTU
			rej.InfoLength, rej.Info[0] = 1, byte(mtu)<<4
			break
		}
		c := &Conn{
			Peer: from, Service: m.Service, SourcePort: header.Source.Port(), tid: tid,
			trafficClass: m.Path.TrafficClass, req: m, rep: &mad.REP{PSN: e.host.Random() & provider.Max24},
		}
		e.qps[remote[uint32]{from, m.QPN}] = c
		e.admit(now, c, m.Sender, listener, m.Private[:])
		return
	}
	if rej.Reason != mad.ReasonMTU && rej.Reason != mad.ReasonStale {
		e.reply(from, tid, rej)
		return
	}
	// The peer will try again with the same QP. A late copy of this request must not
	// then pass for a third try, and end the connection as stale.
	c := &Conn{Peer: from, passive: true, tid: tid, ids: mad.IDs{Receiver: m.Sender}}
	e.name(c)
	e.requests[remote[mad.ID]{from, m.Sender}] = c
	e.end(now, c, rej)
}

// admit gives a request to its listener.
func (e *Engine) admit(now time.Time, c *Conn, sender mad.ID, l *Listener, private []byte) {
	c.state, c.passive = reqReceived, true
	c.listener, c.ids.Receiver = l, sender
	l.pending++
	e.name(c)
	e.requests[remote[mad.ID]{c.Peer, sender}] = c
	e.timers.set(c, now.Add(e.atLeast(DecisionTime)))
	e.events = append(e.events, Event{Type: provider.CMRequest, Conn: c, Owner: l.Owner, Private: private[mad.IPHeaderSize:]})
}

// answerAgain answers a duplicate request.
func (e *Engine) answerAgain(c *Conn) {
	switch {
	case c.state == reqReceived && !c.datagram():
		e.send(c, c.delay(mad.AboutREQ))
	case (c.state == repSent || c.state == ended) && c.last != nil:
		e.send(c, c.last)
	}
}

func (e *Engine) dropStale(now time.Time, c *Conn) {
	var farewell mad.Message = &mad.DREQ{IDs: c.ids, QPN: c.peerQPN()}
	if c.state == reqReceived || c.state == repSent {
		farewell = c.refusal(mad.ReasonStale, nil)
	}
	e.fail(now, c, farewell, provider.Errorf(provider.ErrDisconnected, "the peer has begun another connection with the same QP: it may have restarted"))
}

// Accept answers a request.
func (e *Engine) Accept(now time.Time, c *Conn, p provider.CMParams) error {
	if err := c.expect(reqReceived, "accept"); err != nil {
		return err
	}
	if c.datagram() {
		return e.answerSIDR(now, c, p)
	}
	rep := c.rep
	if err := provider.CheckPrivate(p.Private, len(rep.Private)); err != nil {
		return err
	}
	copy(rep.Private[:], p.Private)
	rep.IDs, rep.GUID = c.ids, c.guid
	rep.QPN, rep.SRQ = uint32(p.QP), p.SRQ
	rep.ResponderResources, rep.InitiatorDepth = p.MaxReadsIn, min(p.MaxReadsOut, c.req.ResponderResources)
	rep.RNRRetries, rep.AckDelay = p.RNRRetries, ackDelayCode
	if p.TrafficClass != 0 {
		c.trafficClass = p.TrafficClass
	}
	c.decide()
	e.ask(now, c, repSent, rep)
	return nil
}

func (e *Engine) receiveRTU(from Peer, m *mad.RTU) {
	switch c := e.find(from, m.IDs); {
	case c == nil:
	case c.state == repSent:
		e.confirm(c)
	case c.state == ended: // The peer may have missed the REJ.
		e.answerAgain(c)
	}
}

func (e *Engine) confirm(c *Conn) {
	c.state, c.last = established, nil
	e.timers.clear(c)
	e.raise(c, provider.CMEstablished, nil)
}
