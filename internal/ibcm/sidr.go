package ibcm

import (
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

func (e *Engine) receiveSIDRReq(now time.Time, from Peer, tid mad.TID, m *mad.SIDRReq) {
	if c := e.requests[remote[mad.ID]{from, m.Request}]; c != nil {
		e.answerAgain(c)
		return
	}
	c := &Conn{Peer: from, Service: m.Service, tid: tid}
	refusal := &mad.SIDRRep{Request: m.Request, Service: m.Service}
	listener := e.listeners[Service{from.Local, m.Service}]
	header, badHeader := mad.ParseIPHeader(m.Private[:])
	switch {
	case listener == nil || !c.datagram() || badHeader != nil:
		refusal.Status = mad.StatusNoService
	case listener.pending >= listener.Backlog:
		e.host.Dropped() // The peer repeats it.
		return
	case e.full():
		refusal.Status = mad.StatusNoQP
	default:
		c.SourcePort = header.Source.Port()
		e.admit(now, c, m.Request, listener, m.Private[:])
		return
	}
	e.reply(from, tid, refusal)
}

func (e *Engine) answerSIDR(now time.Time, c *Conn, p provider.CMParams) error {
	m := &mad.SIDRRep{Request: c.ids.Receiver, Service: c.Service, QPN: uint32(p.QP), QKey: uint32(provider.CMQKey)}
	if err := provider.CheckPrivate(p.Private, len(m.Private)); err != nil {
		return err
	}
	copy(m.Private[:], p.Private)
	c.decide()
	e.end(now, c, m)
	return nil
}

// sidrRefusal is refusal for a resolution, which the asker cannot withdraw.
func (c *Conn) sidrRefusal(reason mad.Reason, private []byte) mad.Message {
	if !c.passive {
		return nil
	}
	m := &mad.SIDRRep{Request: c.ids.Receiver, Service: c.Service, Status: mad.StatusRejected}
	if reason == mad.ReasonNoService {
		m.Status = mad.StatusNoService
	}
	copy(m.Private[:], private)
	return m
}

func (e *Engine) receiveSIDRRep(now time.Time, from Peer, m *mad.SIDRRep) {
	c := e.conns[m.Request]
	asked := c != nil && c.datagram() && c.state == reqSent
	if !asked || c.Peer != from {
		return
	}
	reason := mad.ReasonUnsupported
	switch m.Status {
	case mad.StatusValid:
		c.destination = provider.CMDestination{Route: c.route(), QPN: provider.QPN(m.QPN), QKey: provider.QKey(m.QKey)}
		e.raise(c, provider.CMEstablished, m.Private[:])
		e.end(now, c, nil)
		return
	case mad.StatusNoService:
		reason = mad.ReasonNoService
	case mad.StatusRejected:
		reason = mad.ReasonConsumer
	case mad.StatusNoQP:
		reason = mad.ReasonNoQP
	}
	e.fail(now, c, nil, c.rejection(reason, m.Private[:]))
}
