//go:build tools

package portshare

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

func TestSteeringAgreesWithKeyOf(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// The program serves any port, so a free one spares the test a namespace.
	free, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(err)
	local := netip.MustParseAddrPort(free.LocalAddr().String())
	must(free.Close())
	random := rand.New(rand.NewPCG(1, 2))
	var sockets [5]*sys.UDP
	for i := range sockets {
		var err error
		sockets[i], err = sys.ShareUDP(local, 1)
		must(err)
		defer sockets[i].Close()
	}
	// The program is as large as the limits allow.
	r := registry{members: map[memberID]index{}, owners: map[Key]memberID{}}
	for i := range maxMembers {
		r.members[memberID(i)] = index(i)
		r.owners[Key(i+1)] = memberID(i)
	}
	var packets [][]byte
	for len(r.owners) < maxKeys {
		packet := make([]byte, ib.BTHSize+random.IntN(80))
		for i := range packet {
			packet[i] = byte(random.Uint32())
		}
		if random.IntN(4) > 0 {
			copy(packet[5:], []byte{0, 0, ib.ManagementQPN})
		}
		if len(packet) > attributeAt+2 {
			binary.BigEndian.PutUint16(packet[attributeAt:], attributeREQ+uint16(random.IntN(10)))
		}
		if key := KeyOf(packet); key != NoKey {
			r.owners[key] = memberID(random.IntN(len(sockets)))
			packets = append(packets, packet)
		}
	}
	must(sockets[0].Steer(program(r)))
	inbox := sys.NewInbox()
	check := func(packet []byte, owner int) {
		must(sockets[0].Send(&sys.Envelope{Peer: local.Addr().As16(), Port: local.Port()}, packet))
		for deadline := time.Now().Add(30 * time.Second); len(sockets[owner].Receive(inbox, 1)) == 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("waited in vain for %x at socket %d", packet, owner)
			}
		}
	}
	for _, packet := range packets {
		check(packet, int(r.owners[KeyOf(packet)]))
	}
	for i := range sockets {
		check(makeProbe(index(i), 7), i)
	}
}
