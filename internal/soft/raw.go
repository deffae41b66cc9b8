package soft

import (
	"time"

	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/transport/packet"
	"github.com/weft/weft/internal/transport/roce"
	"github.com/weft/weft/internal/wire/ether"
)

// CreateFlow implements provider.QP.
func (q *qp) CreateFlow(rule provider.FlowRule) (provider.Flow, error) {
	q.dev.mu.Lock()
	defer q.dev.mu.Unlock()
	attr, err := q.Query()
	if err == nil {
		err = q.Type.CheckFlows(attr.State)
	}
	if err != nil {
		return nil, err
	}
	return q.frames.AddFlow(rule)
}

// useEthernet makes a RoCE device, which has raw packets too.
func (d *device) useEthernet(config roce.Config, frames ethernet.Network) {
	config.Now, config.Wake = d.Clock, d.wake
	mac := func() ether.MAC { return d.addresses.current().Ports[0].MAC }
	both := ethernetHosts{roce.NewHost(config), packet.NewHost(packet.Config{Network: frames, Now: d.Clock, MAC: mac, Wake: d.wake})}
	d.wire.transport = both
	d.wire.roce, d.wire.frames = both.Host, both.frames
}

// ethernetHosts drives RoCE and raw packets as one transport.
type ethernetHosts struct {
	*roce.Host
	frames *packet.Host
}

func (e ethernetHosts) Poll() bool {
	worked := e.Host.Active() && e.Host.Poll()
	return e.frames.Poll() || worked
}

func (e ethernetHosts) Serve() bool {
	worked := e.Host.Serve()
	return e.frames.Serve() || worked
}

func (e ethernetHosts) Receive() bool {
	worked := e.Host.Receive()
	return e.frames.Serve() || worked
}

func (e ethernetHosts) Watch(on bool) {
	e.Host.Watch(on)
	e.frames.Watch(on)
}

func (e ethernetHosts) Watched() bool { return e.Host.Watched() || e.frames.Watched() }

func (e ethernetHosts) Sleep() time.Duration {
	if at, due := e.frames.Sleep(); due {
		return min(at, e.Host.Sleep())
	}
	return e.Host.Sleep()
}
