package soft

import (
	"fmt"
	"net/netip"

	"github.com/weft/weft/internal/sys"
)

// A silent TCP listener on this host may be Weft's and stopped, or some other server that will
// never answer. So Weft's hold a name, which tells dialers to wait.

func signPrefix(port uint16) string { return fmt.Sprintf("weft/mpa/%d/", port) }

// putUpSign returns the name's socket. It gives sys.NoFD if it fails, and dialers then give up.
func putUpSign(port uint16) sys.FD {
	sign, _ := sys.Listen(fmt.Sprintf("%s%x", signPrefix(port), sys.Random32()))
	return sign
}

// neighbours implements iwarp.Neighbours.
type neighbours struct{ addresses *addresses }

func (n neighbours) IsLocal(addr netip.Addr) bool { return n.addresses.isLocal(addr.As16()) }

func (n neighbours) Listens(at netip.AddrPort) bool {
	return n.IsLocal(at.Addr()) && len(sys.ListenersQuickly(signPrefix(at.Port()))) > 0
}
