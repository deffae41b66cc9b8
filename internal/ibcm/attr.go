package ibcm

import (
	"cmp"

	"github.com/weft/weft/internal/provider"
)

// route lacks the port and the GID index, which only the device knows.
func (c *Conn) route() provider.Route {
	return provider.Route{Dest: c.Peer.Remote, HopLimit: hopLimit, TrafficClass: c.trafficClass}
}

// QPAttr returns what the messages so far say of this end's QP. The read depths are
// the most that the peer offers, and the route lacks its port and GID index.
func (c *Conn) QPAttr() (provider.QPAttr, error) {
	req, rep := c.req, c.rep
	if req == nil || rep == nil {
		return provider.QPAttr{}, cmp.Or(c.err, provider.Errorf(provider.ErrState, "there is no peer's QP to connect to"))
	}
	offer := c.Offer()
	attr := provider.QPAttr{
		Route: c.route(), MTU: provider.MTU(req.MTU.Bytes()), DestQPN: offer.QP,
		RecvPSN: provider.PSN(req.PSN), SendPSN: provider.PSN(rep.PSN),
		Timeout: provider.Timeout(req.Path.AckTimeout), Retries: req.Retries, RNRRetries: offer.RNRRetries,
		MaxReadsIn: offer.MaxReadsOut, MaxReadsOut: offer.MaxReadsIn,
	}
	if c.passive {
		attr.RecvPSN, attr.SendPSN = attr.SendPSN, attr.RecvPSN
	}
	return attr, nil
}

// Offer returns what the peer's request or acceptance says, while the connection lasts.
func (c *Conn) Offer() provider.CMOffer {
	switch req, rep := c.req, c.rep; {
	case req == nil || rep == nil:
		return provider.CMOffer{}
	case c.passive:
		return provider.CMOffer{
			QP: provider.QPN(req.QPN), SRQ: req.SRQ, MaxReadsIn: req.ResponderResources, MaxReadsOut: req.InitiatorDepth,
			Retries: req.Retries, RNRRetries: req.RNRRetries,
		}
	default:
		return provider.CMOffer{
			QP: provider.QPN(rep.QPN), SRQ: rep.SRQ, MaxReadsIn: rep.ResponderResources, MaxReadsOut: rep.InitiatorDepth,
			RNRRetries: rep.RNRRetries,
		}
	}
}
