package addrtable

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weft/weft/internal/provider"
)

func table(ips ...string) (gids []provider.GID) {
	for _, ip := range ips {
		gids = append(gids, netip.MustParseAddr(ip).As16())
	}
	return gids
}

func TestGIDsKeepTheirPlaces(t *testing.T) {
	first := table("198.51.100.1", "fd00::1", "fe80::1", "169.254.0.1")
	if got := fmt.Sprint(keepIndices(first, table("198.51.100.2", "fe80::1"))); got != "[198.51.100.2 :: fe80::1 ::]" {
		t.Errorf("after a change the table is %s", got)
	}
}
