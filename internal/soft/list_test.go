package soft

import (
	"errors"
	"testing"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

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
