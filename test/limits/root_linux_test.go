//go:build root

package limits

import (
	"testing"

	"github.com/weft/weft/verbs"
)

func TestLockingMakesNoReservationReal(t *testing.T) {
	for _, hardship := range []string{"locked", "locked later"} {
		most := 512 << 10 // Go's own heap and stacks
		if hardship == "locked later" {
			most += 1280 << 10 // closed regions, of which it has had 4 GiB
		}
		if p := startPeer(t, openEnd(t), hardship); p.report.Path != verbs.PathShm || p.ResidentKiB > most {
			t.Errorf("%s: a peer by %v has %d MiB", hardship, p.report.Path, p.ResidentKiB>>10)
		}
	}
}
