package doctor

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/provider"
)

// The lab has no InfiniBand device, so these ports are only described.
func TestInfiniBandPort(t *testing.T) {
	for _, test := range []struct {
		active    bool
		physState string
		level     Level
		cure      string
	}{
		{false, "5: LinkUp", Broken, "opensm"},
		{false, "2: Polling", Broken, "cable"},
		{true, "5: LinkUp", Note, "ib_ipoib"},
	} {
		info := provider.PortInfo{Number: 1, Active: test.active}
		h := host{devices: []device{{Name: "mlx5_0", Kernel: true, Transport: provider.TransportIB, Ports: []provider.PortInfo{info}}}}
		p := port{PortInfo: info, device: h.devices[0], sysfs: t.TempDir()}
		if err := os.WriteFile(filepath.Join(p.sysfs, "phys_state"), []byte(test.physState), 0o600); err != nil {
			t.Fatal(err)
		}
		h.checkPort(p)
		if f := h.Report[len(h.Report)-1]; f.Level != test.level || !strings.Contains(f.Cure+f.Command, test.cure) {
			t.Errorf("%+v: got %v", test, f)
		}
	}
}

func TestOnlyPortWithoutAddress(t *testing.T) {
	info := provider.PortInfo{Number: 1, Active: true}
	h := host{devices: []device{{Name: "mlx5_0", Kernel: true, Transport: provider.TransportRoCE, Ports: []provider.PortInfo{info}}}}
	h.checkPort(port{PortInfo: info, device: h.devices[0], netif: "ens1"})
	if f := h.Report[len(h.Report)-1]; f.ID != NoAddress || f.Level != Broken || !strings.HasSuffix(f.Command, "dev ens1") {
		t.Errorf("got %v", f)
	}
}

func FuzzParseHolders(f *testing.F) {
	f.Add("0: 0100007F:12B7 00000000:0000 07 0:0 0:0 0 1000 0 1\n1: 00000000000000000000000001000000:12B7 0:0 07 0:0 0:0 0 0")
	f.Fuzz(func(t *testing.T, table string) {
		for _, s := range parseHolders(table) {
			if s.addr == (netip.Addr{}) || !strings.Contains(table, ":12B7") {
				t.Errorf("got %v", s)
			}
		}
	})
}
