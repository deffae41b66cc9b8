package soft

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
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

func TestEachRoCEDeviceHasAnIWARPTwin(t *testing.T) {
	list, err := List()
	if !sys.Supported && errors.Is(err, errors.ErrUnsupported) {
		return
	}
	if err != nil || len(list) == 0 || len(list)%2 != 0 {
		t.Fatalf("there are %d devices (%v)", len(list), err)
	}
	for i, twin := range list[len(list)/2:] {
		if list[i].Name != "roce_"+twin.Interface || twin.Name != "iwarp_"+twin.Interface || twin.Transport != provider.TransportIWARP {
			t.Errorf("%s has the twin %s, of the transport %s", list[i].Name, twin.Name, twin.Transport)
		}
		if extra := twin.Features & (provider.FeatureUC | provider.FeatureUD | provider.FeatureImmediate | provider.FeatureAtomics); extra != 0 {
			t.Errorf("%s declares %v", twin.Name, extra)
		}
	}
}
