package soft

import (
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/transport/iwarp"
	"github.com/weft/weft/internal/transport/packet"
	"github.com/weft/weft/internal/transport/roce"
)

// transport is what progress needs of a device's sockets. roce.Host describes the methods.
type transport interface {
	Poll() bool
	Serve() bool
	Receive() bool
	Expire() bool
	Watch(bool)
	Watched() bool
	Rest()
	Sleep() roce.Instant
	Awake()
	Counts() queue.Counts
	Close()
}

// wire is a device's way to other hosts.
type wire struct {
	transport
	roce   *roce.Host // one of these is nil
	iwarp  *iwarp.Host
	frames *packet.Host // goes with roce
	owners *owners      // goes with roce, unless that is simulated
}

// Active reports whether Poll has anything to look at. Shared memory asks at every poll.
func (w *wire) Active() bool { return w.roce == nil || w.roce.Active() || w.frames.Active() }

func (w *wire) midway() bool { return w.iwarp != nil && w.iwarp.Midway() }

func (d *device) useIWARP(settings iwarp.Settings, network link.StreamNetwork) (err error) {
	m := &streamManager{router: router{d}, ids: map[*streamID]struct{}{}}
	config := iwarp.Config{Settings: settings, Network: network, Wake: d.streamsReady, Setups: &m.mu, DropLog: d.options.DropLog}
	if !d.simulated {
		config.Neighbours = neighbours{&d.addresses}
	}
	m.host, err = iwarp.NewHost(config)
	if err == nil {
		d.streams, d.wire = m, wire{transport: streams{m.host}, iwarp: m.host}
	}
	return err
}

// streamsReady has nothing to do on TCP, where the goroutine itself calls it.
func (d *device) streamsReady() {
	if d.simulated {
		d.wake()
	}
}

// streams is an iWARP host, whose timers run by themselves.
type streams struct{ *iwarp.Host }

func (s streams) Receive() bool     { return s.Serve() }
func (streams) Expire() bool        { return false }
func (streams) Sleep() roce.Instant { return roce.Never }
func (streams) Rest()               {}
func (streams) Awake()              {}
