//go:build linux

package conformance

import (
	"fmt"
	"strings"
	"sync"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

// A cable is a veth pair from this process's network namespace to one of its own.
// It is laid at its first use, and goes with the process.
type cable struct {
	number int
	mtu    int
	loss   int // percent, in each direction
	// onlyNAKs confines the loss to the NAKs that end a connection.
	onlyNAKs bool
	most     int // if not zero, longer packets vanish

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

// The filter keeps a record of each NAK that it drops and that would have ended a connection.
// Its offsets and lengths are in bits, from the start of the UDP header.
const (
	isFatalNAK = "@th,64,8 0x11 @th,160,8 0x61-0x63" // The opcode is RC's ACK, and the syndrome one of nakSyndromes.
	nakKey     = "@th,104,24 . @th,160,8"            // These are the destination QP and the syndrome.
)

var nakSyndromes = map[verbs.Status]int{verbs.StatusRemoteInvalid: 0x61, verbs.StatusRemoteAccess: 0x62, verbs.StatusRemoteOperation: 0x63}

// configure sets up end 1 or 2. Fixed neighbours keep the first packets from waiting.
func (c *cable) configure(end int) {
	fill := strings.NewReplacer("DEV", c.name(), "NET", fmt.Sprint(c.number), "OWN", fmt.Sprint(end), "PEER", fmt.Sprint(3-end)).Replace
	var rule string
	if c.loss > 0 {
		rule = fmt.Sprintf("numgen random mod 100 <= %d", c.loss-1)
	} else if c.most > 0 {
		rule = fmt.Sprintf("meta length > %d", c.most)
	}
	if c.onlyNAKs {
		rule += " " + isFatalNAK
	}
	if rule != "" {
		netns.IP(fill("link set dev DEV gso_max_segs 1")) // Otherwise the filter would see a burst as one packet.
		netns.NFT(fill(`add table inet DEV
			add chain inet DEV in { type filter hook prerouting priority 0; }
			add chain inet DEV lose
			add set inet DEV naks { typeof ` + nakKey + `; flags dynamic; size 65535; }
			add rule inet DEV lose ` + isFatalNAK + ` add @naks { ` + nakKey + ` }
			add rule inet DEV lose counter drop
			add rule inet DEV in iifname "DEV" udp dport 4791 ` + rule + " goto lose"))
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

// droppedNAK reports whether the filter has dropped a NAK that would have given a QP the status.
// It deletes the record, since a later QP may have the same number.
func (c *cable) droppedNAK(qpn verbs.QPN, status verbs.Status) (found bool) {
	set, key := "inet "+c.name()+" naks", fmt.Sprintf("%#x . %#x", uint32(qpn), nakSyndromes[status])
	c.atBothEnds(func(int) {
		if strings.Contains(netns.NFT("list set "+set), key) {
			netns.NFT("delete element " + set + " { " + key + " }")
			found = true
		}
	})
	return found
}

func (c *cable) atBothEnds(work func(end int)) {
	work(1)
	c.far.Do(func() { work(2) })
}
