package ibcm

import (
	"errors"
	"testing"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// silentHost is the surroundings of an engine whose peers never answer.
type silentHost struct{ presence Presence }

func (silentHost) Random() uint32            { return 1 }
func (silentHost) Agent(Peer) mad.ID         { return 1 << 31 }
func (silentHost) MTU(Peer) provider.MTU     { return provider.MinMTU }
func (silentHost) Dropped()                  {}
func (silentHost) Probe(provider.QPN) bool   { return false }
func (h silentHost) Presence(*Conn) Presence { return h.presence }

func TestHowLongADialWaits(t *testing.T) {
	const forEver = 24 * time.Hour
	for name, row := range map[string]struct {
		presence           Presence
		floor, pause, want time.Duration
	}{
		"another host":       {want: Patience},
		"dead":               {presence: Dead, want: Patience},
		"stopped":            {presence: Alive, want: forEver},
		"with a floor":       {floor: 10 * time.Minute, want: 10 * time.Minute},
		"the dialer stopped": {pause: time.Hour, want: time.Hour + Patience},
	} {
		e, start := New(silentHost{row.presence}), time.Unix(1, 0)
		e.Floor = row.floor
		c, err := e.Connect(start, Dial{Service: mad.IPService(uint16(provider.PortSpaceTCP), 7)})
		if err != nil {
			t.Fatal(err)
		}
		now := start.Add(row.pause)
		for e.Tick(now); !c.Ended() && now.Sub(start) < forEver; e.Tick(now) {
			now = e.Deadline()
			e.Drain()
		}
		if took := now.Sub(start).Truncate(time.Second); took != row.want || errors.Is(c.err, provider.ErrNoAnswer) != (row.want != forEver) {
			t.Errorf("%s: it waited %v, want %v, and gave %v", name, took, row.want, c.err)
		}
	}
}
