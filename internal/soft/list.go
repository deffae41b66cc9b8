// Package soft is the provider of the software devices. It owns their objects and
// drives their progress; package queue has the rules of the data path, and the
// transports move the bytes.
package soft

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"

	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ether"
)

var limits = provider.Limits{
	MaxMessage:  queue.MaxMessage,
	MaxMRSize:   mem.MaxSize,
	MaxMRs:      mem.MaxRegions,
	MaxQPs:      1 << 17,
	MaxDepth:    1 << 15,
	MaxSGE:      32,
	MaxInline:   1024,
	MaxCQSize:   1 << 22,
	MaxSRQDepth: 1 << 17,
	MaxReads:    128,
	MaxPDs:      1 << 20,
	MaxCQs:      1 << 18,
	MaxSRQs:     1 << 17,
	MaxAHs:      1 << 20,
	MaxGroups:   1 << 13,
}

const (
	iwarpFeatures = provider.FeatureSRQ | provider.FeatureTimestamps | provider.FeatureResizeCQ | provider.FeatureDrain |
		provider.FeatureWindows | provider.FeatureRereg | provider.FeatureIOVA
	features = iwarpFeatures | provider.FeatureUC | provider.FeatureUD | provider.FeatureImmediate |
		provider.FeatureAtomics | provider.FeatureMulticast
)

// ErrSystem is why there are no devices on another system.
var ErrSystem = provider.Unsupportedf("a real device needs Linux, and this is %s: use package verbstest, or a Linux container", runtime.GOOS)

// List describes a RoCE device for each interface that has an address, and then an iWARP
// device for each. The default route's comes first, and those that are down last.
func List() ([]provider.DeviceInfo, error) {
	if !sys.Supported {
		return nil, ErrSystem
	}
	netifs, err := readNetifs()
	if err != nil {
		return nil, err
	}
	preferred := sys.DefaultInterface()
	rank := func(l netif) int {
		return slices.Index([]bool{l.name == preferred, l.port.Active && !l.loopback, l.port.Active, true}, true)
	}
	slices.SortStableFunc(netifs, func(a, b netif) int { return cmp.Compare(rank(a), rank(b)) })
	var list []provider.DeviceInfo
	for _, l := range netifs {
		if len(l.port.GIDs) > 0 {
			list = append(list, l.device())
		}
	}
	for _, d := range list {
		d.Name, d.Transport, d.Features = "iwarp_"+d.Interface, provider.TransportIWARP, iwarpFeatures
		list = append(list, d)
	}
	return list, nil
}

// netif is a network interface.
type netif struct {
	name     string
	loopback bool
	port     provider.PortInfo
}

func (l netif) device() provider.DeviceInfo {
	d := provider.DeviceInfo{
		Name: "roce_" + l.name, Transport: provider.TransportRoCE, Interface: l.name,
		Ports: []provider.PortInfo{l.port}, Limits: limits, Features: features,
	}
	if l.port.LinkMTU > 0 {
		d.Features |= provider.FeatureRaw
	}
	return d
}

// Unlisted describes a RoCE device whose interface has no address, and so only raw packets.
func Unlisted(name string) (provider.DeviceInfo, bool) {
	netifs, _ := readNetifs()
	for _, l := range netifs {
		if d := l.device(); d.Name == name && l.port.LinkMTU > 0 {
			return d, true
		}
	}
	return provider.DeviceInfo{}, false
}

func readNetifs() ([]netif, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	addrs, err := sys.InterfaceAddresses()
	if err != nil {
		return nil, fmt.Errorf("list the addresses of the network interfaces: %w", err)
	}
	netifs := make([]netif, len(interfaces))
	for i, in := range interfaces {
		const active = net.FlagUp | net.FlagRunning
		netifs[i] = netif{in.Name, in.Flags&net.FlagLoopback != 0, provider.PortInfo{
			Number: 1, Active: in.Flags&active == active, MTU: pathMTU(in.MTU), GIDs: gidTable(addrs[in.Index]),
		}}
		if port := &netifs[i].port; copy(port.MAC[:], in.HardwareAddr) == len(in.HardwareAddr) && (port.MAC != ether.MAC{} || netifs[i].loopback) {
			port.LinkMTU = min(in.MTU, ethernet.MaxMTU)
		}
	}
	return netifs, nil
}

// headerRoom is the most that surrounds a payload: IPv6, UDP, BTH, RETH, immediate
// data and the invariant CRC.
const headerRoom = 40 + 8 + 12 + 16 + 4 + 4

func pathMTU(linkMTU int) provider.MTU {
	mtu := provider.MaxMTU
	for mtu > provider.MinMTU && int(mtu)+headerRoom > linkMTU {
		mtu /= 2
	}
	return mtu
}

// gidTable puts first the address that is most likely to work, since many
// programs use index 0.
func gidTable(addrs []netip.Addr) []provider.GID {
	var gids []provider.GID
	for _, a := range addrs {
		gids = append(gids, a.As16())
	}
	slices.SortStableFunc(gids, func(a, b provider.GID) int { return cmp.Compare(a.Rank(), b.Rank()) })
	return gids
}
