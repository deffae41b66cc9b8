package ibcm

import (
	"container/list"
	"time"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

type state uint8

const (
	reqSent     state = iota + 1 // The request may be a SIDR_REQ.
	reqReceived                  // The request may be a SIDR_REQ.
	repSent
	repReceived
	established
	dreqSent
	ended // It is in time-wait, or forgotten.
)

// Conn is one end of a connection, or of a service's resolution.
type Conn struct {
	Owner      any // This is the user's, and is cleared when the Conn ends.
	Peer       Peer
	Service    mad.ServiceID
	SourcePort uint16 // This is the dialer's.

	state        state
	passive      bool
	ids          mad.IDs // They are as this end sends them. The receiver's is 0 until it is known.
	tid          mad.TID
	guid         uint64
	trafficClass uint8
	listener     *Listener // It is set while the Conn counts against the backlog.
	req          *mad.REQ  // A resolution has none.
	rep          *mad.REP  // The passive end fills it in as it accepts.
	destination  provider.CMDestination
	wasStale     bool
	silentLooks  int   // The keep-alive has had so many in a row.
	err          error // It says why the Conn ended.

	last     mad.Message // This is repeated, on a timer or for a duplicate.
	timer    timer
	timeWait *list.Element
}

// Ended reports whether the Conn will raise no more events.
func (c *Conn) Ended() bool { return c.state == ended }

// Destination returns the service that a resolution found.
func (c *Conn) Destination() provider.CMDestination { return c.destination }

func (c *Conn) datagram() bool { return provider.PortSpace(c.Service.Space()) == provider.PortSpaceUDP }

func (c *Conn) peerQPN() uint32 {
	if c.passive {
		return c.req.QPN
	}
	return c.rep.QPN
}

func (c *Conn) ownQPN() uint32 {
	if c.passive {
		return c.rep.QPN
	}
	return c.req.QPN
}

// expect gives an error unless the Conn is in a state.
func (c *Conn) expect(s state, call string) error {
	switch {
	case c.state == s:
		return nil
	case c.err != nil:
		return c.err
	}
	return provider.Errorf(provider.ErrState, "this is not the moment to %s", call)
}

func (e *Engine) full() bool { return len(e.conns)-e.ended.Len() >= MaxConns }

// name gives c an ID that is neither in use nor in time-wait.
func (e *Engine) name(c *Conn) {
	const free = 1<<portshare.AgentBits - 1 // That is more than MaxConns and MaxTimeWait together.
	agent := e.host.Agent(c.Peer) &^ free
	id := agent | mad.ID(e.host.Random())&free
	for e.conns[id] != nil {
		id = agent | (id+1)&free
	}
	c.ids.Sender, e.conns[id] = id, c
	// Linux refuses a QP number that it remembers under the same GUID, and programs
	// reuse numbers at once. So each try has a GUID of its own.
	c.guid = uint64(e.host.Random())<<32 | uint64(id)
}

// find returns the connection that a message is for, or nil.
func (e *Engine) find(from Peer, ids mad.IDs) *Conn {
	c := e.conns[ids.Receiver]
	if ids.Receiver == 0 { // The dialer has heard nothing yet.
		c = e.requests[remote[mad.ID]{from, ids.Sender}]
	}
	if c == nil || c.Peer != from || c.datagram() {
		return nil
	}
	if known := c.passive || c.rep != nil; known && c.ids.Receiver != ids.Sender {
		return nil
	}
	return c
}

// decide frees a request's place in the backlog.
func (c *Conn) decide() {
	if c.listener != nil {
		c.listener.pending--
		c.listener = nil
	}
}

// fail ends a connection, and tells its owner why.
func (e *Engine) fail(now time.Time, c *Conn, farewell mad.Message, err error) {
	event := Event{Type: provider.CMFailed, Conn: c, Owner: c.Owner, Err: err}
	if c.state == established || c.state == dreqSent {
		event.Type = provider.CMDisconnected
	}
	c.err, e.events = err, append(e.events, event)
	e.end(now, c, farewell)
}

// end moves a connection to time-wait. The farewell, if any, is sent now and again
// for each duplicate.
func (e *Engine) end(now time.Time, c *Conn, farewell mad.Message) {
	c.last = farewell
	if farewell != nil {
		e.send(c, farewell)
	}
	if c.passive && c.req != nil {
		delete(e.qps, remote[uint32]{c.Peer, c.req.QPN})
	}
	c.state, c.Owner = ended, nil
	c.req, c.rep = nil, nil
	c.timeWait = e.ended.PushBack(c)
	e.timers.set(c, now.Add(TimeWait))
	if e.ended.Len() > MaxTimeWait {
		e.forget(e.ended.Front().Value.(*Conn))
	}
}

func (e *Engine) forget(c *Conn) {
	if c.timeWait == nil {
		return
	}
	e.ended.Remove(c.timeWait)
	c.timeWait, c.last = nil, nil
	e.timers.clear(c)
	delete(e.conns, c.ids.Sender)
	if c.passive {
		delete(e.requests, remote[mad.ID]{c.Peer, c.ids.Receiver})
	}
}
