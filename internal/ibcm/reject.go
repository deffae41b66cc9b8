package ibcm

import (
	"encoding/binary"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// refusal returns the message that ends set-up from the present state, or nil if
// there is none.
func (c *Conn) refusal(reason mad.Reason, private []byte) mad.Message {
	if c.datagram() {
		return c.sidrRefusal(reason, private)
	}
	rej := &mad.REJ{IDs: c.ids, About: mad.AboutOther, Reason: reason}
	switch c.state {
	case reqReceived:
		rej.About = mad.AboutREQ
	case repReceived:
		rej.About = mad.AboutREP
	}
	if reason == mad.ReasonTimeout {
		rej.InfoLength = 8
		binary.BigEndian.PutUint64(rej.Info[:], c.guid)
	}
	copy(rej.Private[:], private)
	return rej
}

// Reject says no to a request or to an acceptance. It raises no event.
func (e *Engine) Reject(now time.Time, c *Conn, private []byte) error {
	room := len(mad.REJ{}.Private)
	if c.datagram() {
		room = len(mad.SIDRRep{}.Private)
	}
	if err := provider.CheckPrivate(private, room); err != nil {
		return err
	}
	if c.state != repReceived {
		if err := c.expect(reqReceived, "reject"); err != nil {
			return err
		}
	}
	c.decide()
	e.end(now, c, c.refusal(mad.ReasonConsumer, private))
	return nil
}

func (e *Engine) receiveREJ(now time.Time, from Peer, m *mad.REJ) {
	switch c := e.find(from, m.IDs); {
	case c == nil || c.state == ended:
	case c.state == established && m.Reason == mad.ReasonInvalidID:
		e.fail(now, c, nil, provider.Errorf(provider.ErrDisconnected, "the peer's host no longer knows the connection: its process has died, or restarted"))
	case c.state == established || c.state == dreqSent:
		e.fail(now, c, nil, provider.Errorf(provider.ErrDisconnected, "the peer has withdrawn: %v", m.Reason))
	case c.state != reqSent || !e.tryAgain(now, c, m):
		e.fail(now, c, nil, c.rejection(m.Reason, m.Private[:]))
	}
}

func (c *Conn) rejection(reason mad.Reason, private []byte) error {
	if reason == mad.ReasonNoService && !c.passive {
		return Refused(c.Peer.Remote, c.Service)
	}
	return &provider.Rejection{Reason: int(reason), Text: reason.String(), Private: private}
}

// Refused returns the error for a port that has no listener.
func Refused(at provider.GID, service mad.ServiceID) error {
	return provider.Errorf(provider.ErrRefused, "connection refused: nothing listens on port %d of %v", service.Port(), at)
}
