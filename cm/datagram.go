package cm

import (
	"context"
	"net/netip"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

// QKey is the Q_Key of librdmacm's datagram services and groups (RDMA_UDP_QKEY).
const QKey = verbs.QKey(provider.CMQKey)

// Destination holds the fields of a [verbs.SendWR] that address a datagram
// (rdma_ud_param).
type Destination struct {
	_    struct{}
	AH   *verbs.AH // It is closed with the Conn.
	QPN  verbs.QPN
	QKey verbs.QKey
}

// Destination returns the service that [Dial] resolved, or the group that
// [JoinMulticast] joined. It is zero otherwise: a service learns of its clients' QPs
// from their datagrams.
func (c *Conn) Destination() Destination {
	return get(c, func() Destination { return c.destination })
}

// JoinMulticast gives a UD QP that receives what is sent to a group, its own
// datagrams included, until the Conn is closed (rdma_join_multicast). The group is an
// IPv4 or IPv6 multicast address, without a port. Its route decides the device,
// unless an option does.
func JoinMulticast(ctx context.Context, group string, options ...Option) (*Conn, error) {
	c, err := joinMulticast(ctx, group, options)
	return c, wrap("join "+group, err)
}

func joinMulticast(ctx context.Context, group string, options []Option) (*Conn, error) {
	addr, err := netip.ParseAddr(group)
	if err != nil || !addr.IsMulticast() {
		return nil, provider.Invalidf("%.80q is not a multicast address, such as 239.1.1.1 or ff05::1:3", group)
	}
	config, err := config{ud: true}.with(options)
	if err != nil {
		return nil, err
	}
	return start(ctx, config, netip.AddrPortFrom(addr.Unmap(), 0), (*Conn).join)
}

func (c *Conn) join(ctx context.Context) error {
	if _, err := c.prepare(); err != nil {
		return err
	}
	to, err := c.id.Join(ctx)
	if err != nil {
		return err
	}
	group := verbs.GID(to.Route.Dest)
	if err := c.qp.AttachMulticast(group); err != nil {
		return err
	}
	c.undo = append(c.undo, func() error { return c.qp.DetachMulticast(group) })
	return c.aim(to)
}

func (c *Conn) aim(to provider.CMDestination) error {
	ah, err := c.pd.CreateAH(verbs.AHConfig{
		GID: verbs.GID(to.Route.Dest), Port: to.Route.Port, GIDIndex: to.Route.GIDIndex,
		LID: verbs.LID(to.Route.LID), ServiceLevel: to.Route.ServiceLevel,
		HopLimit: to.Route.HopLimit, TrafficClass: c.config.trafficClass,
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.undo = append(c.undo, ah.Close)
	c.destination = Destination{AH: ah, QPN: verbs.QPN(to.QPN), QKey: verbs.QKey(to.QKey)}
	return nil
}
