package world

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"

	"github.com/weft/weft/internal/clock"
	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ether"
)

// ErrSystem is why another system than Linux has no real world.
var ErrSystem = provider.Unsupportedf("a real device needs Linux, and this is %s: use package verbstest, or a Linux container", runtime.GOOS)

// Real returns the system's world. Its networks are left to the device that opens them.
func Real() World {
	return World{Clock: clock.Go(), Routes: System{}, Random: sys.Random32, Neighbours: processes{}}
}

// System is the kernel's Routes.
type System struct{}

// RouteTo implements Routes.
func (System) RouteTo(dest netip.Addr) (Route, error) {
	source, mtu, err := sys.RouteTo(dest)
	return Route{source, pathMTU(mtu)}, err
}

// Interfaces implements Routes.
func (System) Interfaces() ([]Interface, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	addrs, err := sys.InterfaceAddresses()
	if err != nil {
		return nil, fmt.Errorf("list the addresses of the network interfaces: %w", err)
	}
	list := make([]Interface, len(interfaces))
	for i, in := range interfaces {
		const active = net.FlagUp | net.FlagRunning
		loopback := in.Flags&net.FlagLoopback != 0
		port := provider.PortInfo{Number: 1, Active: in.Flags&active == active, MTU: pathMTU(in.MTU), GIDs: gidTable(addrs[in.Index])}
		copy(port.MAC[:], in.HardwareAddr)
		if isEthernet := len(in.HardwareAddr) <= len(port.MAC) && (port.MAC != ether.MAC{} || loopback); isEthernet {
			port.LinkMTU = min(in.MTU, ethernet.MaxMTU)
		}
		list[i] = Interface{in.Name, loopback, port}
	}
	return list, nil
}

// Ranked returns the interfaces that have an address. The default route's comes first, and those
// that are down last.
func (s System) Ranked() ([]Interface, error) {
	list, err := s.Interfaces()
	list = slices.DeleteFunc(list, func(i Interface) bool { return len(i.Port.GIDs) == 0 })
	preferred := sys.DefaultInterface()
	rank := func(i Interface) int {
		return slices.Index([]bool{i.Name == preferred, i.Port.Active && !i.Loopback, i.Port.Active, true}, true)
	}
	slices.SortStableFunc(list, func(a, b Interface) int { return cmp.Compare(rank(a), rank(b)) })
	return list, err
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
