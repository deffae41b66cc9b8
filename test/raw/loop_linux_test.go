//go:build tools

package raw

import (
	"fmt"
	"testing"

	"github.com/weft/weft/internal/wire/ether"
	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

func TestFramesLoopBackBetweenQPs(t *testing.T) {
	dev := open(t, "left")
	from := newStation(t, dev, verbs.FlowConfig{})
	named := newStation(t, dev, verbs.FlowConfig{DstMAC: macA[:]})
	rest := newStation(t, dev, verbs.FlowConfig{Priority: 1})
	far := newStation(t, open(t, "right"), verbs.FlowConfig{})
	own := ether.MAC(must(dev.Info()).Ports[0].MAC)
	toFlow, toPort := plain(macA, macB, "to a flow"), plain(own, macB, "to the port")
	toAll, away := plain(ether.Broadcast, macB, "to all"), plain(macB, macA, "to another station")
	from.send(toFlow, toPort, toAll, away)
	named.expect(toFlow)
	rest.expect(toPort, toAll)
	far.expect(toFlow, toPort, toAll, away)
	from.expect()
}

// Two open devices share nothing that two processes would not.
func TestFramesLoopBackBetweenDevices(t *testing.T) {
	first := newStation(t, open(t, "left"), verbs.FlowConfig{DstMAC: macA[:]})
	second := newStation(t, open(t, "left"), verbs.FlowConfig{})
	far := newStation(t, open(t, "right"), verbs.FlowConfig{})
	toFlow, toAll, away := plain(macA, macB, "to a flow"), plain(ether.Broadcast, macA, "to all"), plain(macB, macA, "to another station")
	second.send(toFlow)
	first.expect(toFlow)
	first.send(away, toAll)
	second.expect(toAll)
	far.expect(toFlow, away, toAll)
	first.expect()
	second.expect()
}

// The receiver sleeps, and no socket wakes its device.
func TestLoopedFramesWakeASleeper(t *testing.T) {
	dev := open(t, "left")
	a, b := newStation(t, dev, verbs.FlowConfig{DstMAC: macA[:]}), newStation(t, dev, verbs.FlowConfig{DstMAC: macB[:]})
	const rounds = 20
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range rounds {
			frame, _ := b.next()
			b.send(plain(macA, macB, string(frame[ether.HeaderSize:])))
		}
	}()
	for i := range rounds {
		a.send(plain(macB, macA, fmt.Sprint(i)))
		a.expect(plain(macA, macB, fmt.Sprint(i)))
	}
	<-done
}

func TestLoopbackInterfaceGivesAFrameOnce(t *testing.T) {
	netns.IP("link set lo up")
	dev := open(t, "lo")
	from, to := newStation(t, dev), newStation(t, dev, verbs.FlowConfig{DstMAC: macA[:]})
	frame := plain(macA, macB, "once")
	from.send(frame)
	to.expect(frame)
}
