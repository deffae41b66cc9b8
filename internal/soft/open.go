package soft

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/iwarp"
	"github.com/weft/weft/internal/transport/roce"
	"github.com/weft/weft/internal/transport/shm"
)

func newDevice(info provider.DeviceInfo, options provider.Options) *device {
	d := &device{
		options: options, netlink: sys.NoFD, done: make(chan struct{}),
		qps: map[provider.QPN]*qp{}, cqs: map[*cq]struct{}{}, srqs: map[*srq]struct{}{},
	}
	d.options.NoShm = options.WireOnly() || info.Transport == provider.TransportIWARP
	d.epoch, d.stopped = time.Now().Add(-time.Second), make(chan struct{})
	d.Events = queue.NewEvents(d.done)
	d.addresses.info, d.addresses.events = info, d.Events
	return d
}

// Open opens a device that List has described.
func Open(info provider.DeviceInfo, options provider.Options) (_ provider.Device, err error) {
	d := newDevice(info, options)
	defer func() {
		if err != nil {
			d.release()
		}
	}()
	if d.poller, err = sys.NewPoller(); err != nil {
		return nil, err
	}
	d.regions = mem.NewTable()
	d.node, err = shm.NewNode(shm.Config{
		Regions: d.regions, Poller: d.poller, HasGID: d.addresses.has, Interface: info.Interface, Refuse: d.options.NoShm,
		Patience: options.Patience,
	})
	if err != nil {
		return nil, err
	}
	d.options.NoShm = d.node.Refuse // also if it has no memory to share
	if info.Transport == provider.TransportIWARP {
		err = d.openTCP()
	} else {
		err = d.openEthernet(info.Interface)
	}
	if err != nil {
		return nil, err
	}
	if d.netlink, err = sys.WatchInterfaces(); err != nil {
		return nil, err
	}
	if err = errors.Join(d.poller.Add(d.netlink, d.interfacesChanged), d.addresses.refresh()); err != nil {
		return nil, err
	}
	if d.stats, err = openStats(d); err != nil {
		return nil, err
	}
	go d.run()
	return d, nil
}

func (d *device) openEthernet(netif string) (err error) {
	network := link.NewUDP(d.poller, netif)
	var frames ethernet.Network = ethernet.Interface{Name: netif, Poller: d.poller, NoXDP: d.options.NoXDP, Log: d.options.DropLog}
	if spec := d.options.Faults; spec != "" {
		faults, err := link.ParseFaults(spec)
		if err != nil {
			return provider.Invalidf("WEFT_FAULTS: %v", err)
		}
		current := new(atomic.Pointer[link.Faults])
		current.Store(&faults)
		var name link.Address
		copy(name[:], netif)
		network, frames = link.WithFaults(network, current), ethernet.WithFaults(frames, current, name)
	}
	if path := d.options.Pcap; path != "" {
		if d.pcap, err = link.OpenPcap(path); err != nil {
			return err
		}
		network, frames = link.WithPcap(network, d.pcap), ethernet.WithPcap(frames, d.pcap)
	}
	config := roce.Config{Network: network, DropLog: d.options.DropLog, Mark: 0x574654 + uint32(os.Geteuid())}
	d.wire.owners = newOwners(d.poller, d.addresses.isLocal)
	config.Owners, config.Patience = d.wire.owners, d.options.Patience
	if !d.options.NoShm {
		config.SharedMemory = d.addresses.has
	}
	d.useEthernet(config, frames)
	return nil
}

func iwarpSettings(options provider.Options) (iwarp.Settings, error) {
	if options.Faults != "" {
		return iwarp.Settings{}, provider.Unsupportedf("an iWARP device has no packets to lose, since TCP's are the kernel's: unset WEFT_FAULTS, and use netem or package verbstest")
	}
	settings, err := iwarp.ParseSettings(options.IWARP)
	settings.WaitAtLeast(options.Patience)
	return settings, err
}

func (d *device) openTCP() error {
	settings, err := iwarpSettings(d.options)
	if err != nil {
		return err
	}
	network := link.NewTCP(d.poller, settings.Timeout)
	if path := d.options.Pcap; path != "" {
		if d.pcap, err = link.OpenPcap(path); err != nil {
			return err
		}
		network = link.WithStreamPcap(network, d.pcap, true)
	}
	return d.useIWARP(settings, network)
}

func (d *device) interfacesChanged() {
	d.netlink.Discard()
	d.addresses.refresh() // if this fails the old table stands, until the next change
	if d.streams != nil {
		d.streams.addressesChanged()
	}
}

func (d *device) release() (err error) {
	if d.wire.transport != nil {
		d.wire.Close()
	}
	if d.wire.owners != nil {
		d.wire.owners.close()
	}
	if d.pcap != nil {
		err = d.pcap.Close()
	}
	if d.node != nil {
		d.node.Close()
	}
	if d.regions != nil {
		d.regions.Close()
	}
	if d.poller != nil {
		d.poller.Close()
	}
	d.netlink.Close()
	return err
}

func (d *device) openManagement(local provider.GID, deliver func(from provider.GID, mad []byte)) (*roce.Management, error) {
	return d.wire.roce.OpenManagement(local, deliver)
}
