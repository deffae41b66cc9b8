//go:build linux

package conformance

import (
	"fmt"
	"strings"
	"sync"

	"github.com/weft/weft/test/netns"
)

// A cable is a veth pair from this process's network namespace to one of its own.
// It is laid at its first use, and goes with the process.
type cable struct {
	number int
	mtu    int
	loss   int // percent, in each direction
	most   int // if not zero, longer packets vanish

	once sync.Once
	far  netns.Peer
}

// name is that of the interface at either end.
func (c *cable) name() string { return fmt.Sprint("veth", c.number) }

func (c *cable) lay() {
	c.once.Do(func() {
		c.far = netns.NewPeer(c.name(), c.name(), fmt.Sprint("mtu ", c.mtu), "addrgenmode none")
		c.atBothEnds(c.configure)
		c.far.AwaitCarrier()
	})
}

// configure sets up end 1 or 2. Fixed neighbours keep the first packets from waiting.
func (c *cable) configure(end int) {
	fill := strings.NewReplacer("DEV", c.name(), "NET", fmt.Sprint(c.number), "OWN", fmt.Sprint(end), "PEER", fmt.Sprint(3-end)).Replace
	var rule string
	if c.loss > 0 {
		rule = fmt.Sprintf("numgen random mod 100 < %d", c.loss)
	} else if c.most > 0 {
		rule = fmt.Sprintf("meta length > %d", c.most)
	}
	if rule != "" {
		netns.IP(fill("link set dev DEV gso_max_segs 1")) // Otherwise the filter would see a burst as one packet.
		netns.NFT(fill(`add table inet DEV
			add chain inet DEV in { type filter hook prerouting priority 0; }
			add rule inet DEV in iifname "DEV" udp dport 4791 ` + rule + " counter drop"))
	}
	netns.IP(fill(`link set dev DEV address 02:00:00:00:00:0OWN
		address add 10.0.NET.OWN/24 dev DEV
		address add fd00:NET::OWN/64 dev DEV nodad
		neighbour add 10.0.NET.PEER lladdr 02:00:00:00:00:0PEER dev DEV
		neighbour add fd00:NET::PEER lladdr 02:00:00:00:00:0PEER dev DEV`))
}

// dropped returns what the filter in the caller's namespace has dropped.
func (c *cable) dropped() (packets, bytes int, err error) {
	_, counter, _ := strings.Cut(netns.NFT("list table inet "+c.name()), "counter ")
	_, err = fmt.Sscanf(counter, "packets %d bytes %d", &packets, &bytes)
	return packets, bytes, err
}

func (c *cable) atBothEnds(work func(end int)) {
	work(1)
	c.far.Do(func() { work(2) })
}
