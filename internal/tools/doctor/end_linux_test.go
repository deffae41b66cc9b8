package doctor

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/weft/weft/verbs"
)

func TestAlteredDataIsNotTakenForLoss(t *testing.T) {
	dev, err := open(device{Name: "roce_lo"})
	if err != nil {
		t.Fatal(err)
	}
	defer dev.Close()
	a, errA := newEnd(dev, smallSize)
	b, errB := newEnd(dev, smallSize)
	if err := cmp.Or(errA, errB); err != nil {
		t.Fatal(err)
	}
	if err := cmp.Or(joinDirectly(a, b, site{}), a.send(written)); err != nil {
		t.Fatal(err)
	}
	if err = b.receive(t.Context(), fromServer); !errors.Is(err, errAltered) {
		t.Fatalf("got %v", err)
	}
	var c client
	c.judge(result{round{Transport: verbs.TransportRoCE, Size: smallSize}, outcomes{here: outcome{Error: errorText(err), Altered: true}}, trading, "", 0})
	if f := c.Report[0]; f.ID != PeerTransfer || f.Level != Broken || !strings.Contains(f.Cure, "suspect a NIC") {
		t.Errorf("got %v", f)
	}
}
