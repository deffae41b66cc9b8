package link

import (
	"net"
	"net/netip"

	"github.com/weft/weft/internal/sys"
)

// DialOwner connects to the socket that has claimed a key on an address of this host. A
// link-local address has its interface's name as its zone.
func DialOwner(local netip.Addr, key Key) (sys.FD, error) {
	var ifindex int
	if zone := local.Zone(); zone != "" {
		iface, err := net.InterfaceByName(zone)
		if err != nil {
			return sys.NoFD, err
		}
		ifindex = iface.Index
	}
	return sys.Dial(namesFor(local.WithZone(""), ifindex).key(key))
}
