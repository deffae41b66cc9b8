package world

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/weft/weft/internal/provider"
)

func table(ips ...string) []provider.GID {
	var addrs []netip.Addr
	for _, ip := range ips {
		addrs = append(addrs, netip.MustParseAddr(ip))
	}
	return gidTable(addrs)
}

func TestGIDsAreOrdered(t *testing.T) {
	first := table("fe80::1", "fd00::1", "169.254.0.1", "198.51.100.1")
	if got := fmt.Sprint(first); got != "[198.51.100.1 fd00::1 fe80::1 169.254.0.1]" {
		t.Errorf("the table is %s", got)
	}
}

func TestPathMTULeavesRoomForHeaders(t *testing.T) {
	for link, want := range map[int]provider.MTU{68: 256, 1107: 512, 1108: 1024, 1500: 1024, 4179: 2048, 9000: 4096} {
		if got := pathMTU(link); got != want {
			t.Errorf("link MTU %d gives %d, want %d", link, got, want)
		}
	}
}
