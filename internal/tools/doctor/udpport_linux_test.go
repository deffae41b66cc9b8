package doctor

import (
	"slices"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

func TestWildcardListenerSharesThePort(t *testing.T) {
	netns.Run(t, func() {
		l, err := cm.Listen(t.Context(), ":0", cm.WithTransport(verbs.TransportRoCE))
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		found := slices.DeleteFunc(holders(), func(s holder) bool { return !s.addr.IsUnspecified() })
		if len(found) == 0 || slices.ContainsFunc(found, func(s holder) bool { return !s.shares() }) {
			t.Errorf("the holders of all addresses are %+v", found)
		}
	})
}
