package cm

import (
	"bytes"
	"cmp"
	"net/netip"

	"github.com/weft/weft/internal/devices"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/verbs"
)

// Option changes how a connection is made. Those given to [Listen] hold for all its
// connections, unless [Request.Accept] overrides them.
type Option struct {
	apply func(*config)
}

type config struct {
	device       *verbs.Device
	transport    provider.Transport
	pd           *verbs.PD
	qpConfig     verbs.QPConfig
	oneCQ        bool
	ud           bool
	sharedQP     *verbs.QP
	private      []byte
	prepare      func(*Conn) error
	trafficClass uint8
	local        netip.AddrPort
	backlog      int
	tuning       Tuning
}

// WithDevice uses an open device, which stays the caller's. Only its addresses are
// listened on. Without it, package cm opens the route's device, shares it among the
// process's connections, and closes it with the last of them.
func WithDevice(device *verbs.Device) Option {
	return Option{func(c *config) { c.device = device }}
}

// WithTransport chooses among the devices of one transport, as WEFT_DEVICE=iwarp does.
// It overrules a WEFT_DEVICE of another transport. Weft's own iWARP devices are chosen
// only when they are asked for.
func WithTransport(transport verbs.Transport) Option {
	return Option{func(c *config) { c.transport = provider.Transport(transport) }}
}

// WithPD puts the QP on a PD, which stays the caller's, and implies [WithDevice].
// Without it each connection has a PD of its own.
func WithPD(pd *verbs.PD) Option {
	return Option{func(c *config) { c.pd, c.device = pd, pd.Device() }}
}

// WithQPConfig describes the QP (rdma_create_qp). Its CQs and SRQ stay the caller's;
// without any CQ the connection has two of its own. The route sets Port and
// GIDIndex. The type verbs.UD implies [WithUD]; verbs.UC is not supported.
func WithQPConfig(qp verbs.QPConfig) Option {
	return Option{func(c *config) { c.qpConfig = qp }}
}

// WithOneCQ gives a connection one CQ of its own for sends and receives, in place of two.
func WithOneCQ() Option {
	return Option{func(c *config) { c.oneCQ = true }}
}

// WithUD makes [Listen] offer a datagram service, and [Dial] resolve one
// (RDMA_PS_UDP). Their ports are apart from those of connections. Each [Conn] has a
// UD QP with the Q_Key [QKey], and the dialer's has a [Conn.Destination].
func WithUD() Option {
	return Option{func(c *config) { c.ud = true }}
}

// WithSharedQP is [WithUD], but with a UD QP of the caller's, so that one QP serves
// many peers or groups. It must be ready to send, have the Q_Key [QKey], and be on
// the PD that [WithPD] gives.
func WithSharedQP(qp *verbs.QP) Option {
	return Option{func(c *config) { c.ud, c.sharedQP = true, qp }}
}

// The most private data that each message carries, in bytes. Its length does not
// travel: the peer gets this many, padded with zeros. iWARP carries more, up to
// 255, and what arrives is padded to at least as many.
const (
	MaxDialData     = 56
	MaxAcceptData   = 196
	MaxRejectData   = 148
	MaxUDDialData   = 180
	MaxUDAnswerData = 136 // This holds for accepting and for rejecting.
)

// WithPrivateData sends a copy of data with the request, or with the acceptance.
func WithPrivateData(data []byte) Option {
	data = bytes.Clone(data)
	return Option{func(c *config) { c.private = data }}
}

// WithPrepare calls prepare once the QP takes receives, and before the peer can
// send. It may register memory, post receives and call [Conn.SetPrivateData]. An
// error abandons the connection, and a request is then rejected. Since the peer may
// fail too, give what it makes to [Conn.OnClose].
func WithPrepare(prepare func(*Conn) error) Option {
	return Option{func(c *config) { c.prepare = prepare }}
}

// WithTrafficClass sets the IP traffic class, whose top six bits are the DSCP
// (RDMA_OPTION_ID_TOS). By default an accepted connection takes the dialer's.
func WithTrafficClass(class uint8) Option {
	return Option{func(c *config) { c.trafficClass = class }}
}

// WithLocalAddr makes [Dial] and [JoinMulticast] use an address of this host
// (rdma_bind_addr). Port 0 is any port.
func WithLocalAddr(local netip.AddrPort) Option {
	return Option{func(c *config) { c.local = local }}
}

// WithBacklog sets how many undecided requests a listener holds on each device:
// 1,024 by default, and at most 65,536. A software device ignores further ones, which
// their senders repeat, or on iWARP leaves them to wait; a kernel device rejects them.
func WithBacklog(requests int) Option {
	return Option{func(c *config) { c.backlog = requests }}
}

// WithTuning changes an RC connection's attributes.
func WithTuning(tuning Tuning) Option {
	return Option{func(c *config) { c.tuning = tuning }}
}

// with returns the configuration after some more options.
func (c config) with(options []Option) (config, error) {
	for _, o := range options {
		if o.apply != nil {
			o.apply(&c)
		}
	}
	c.ud = c.ud || c.qpConfig.Type == verbs.UD
	want := verbs.RC
	if c.ud {
		want = verbs.UD
	}
	switch c.qpConfig.Type = cmp.Or(c.qpConfig.Type, want); {
	case c.qpConfig.Type != want:
		return c, provider.Unsupportedf("the QP's type is %v, and must be %v: connect others with verbs.QP.Connect", c.qpConfig.Type, want)
	case c.transport != "" && !devices.IsTransport(string(c.transport)):
		return c, provider.Invalidf("the transport is %.40q, and must be roce, iwarp or ib", c.transport)
	case c.transport != "" && c.device != nil && cmp.Or(transport(c.device), c.transport) != c.transport:
		return c, provider.Invalidf("the device's transport is %s, not %s: leave out WithTransport", transport(c.device), c.transport)
	case c.pd != nil && (c.device == nil || c.pd.Device() != c.device):
		return c, provider.Invalidf("the PD is not one of the device's: give WithPD alone, with a PD from AllocPD")
	case c.sharedQP != nil && (c.pd == nil || c.sharedQP.Endpoint().QKey != QKey):
		return c, provider.Invalidf("a shared QP must be a UD QP with the Q_Key cm.QKey, and needs WithPD")
	}
	_, err := c.tuning.params()
	return c, err
}

func (c *config) space() provider.PortSpace {
	if c.ud {
		return provider.PortSpaceUDP
	}
	return provider.PortSpaceTCP
}
