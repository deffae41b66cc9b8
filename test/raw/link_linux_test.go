//go:build tools

package raw

import (
	"bytes"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/rawnet"
	"github.com/weft/weft/test/netns"
)

func tc(t *testing.T, command string) {
	program, err := exec.LookPath("tc")
	if err != nil {
		program = "/sbin/tc"
	}
	if out, err := exec.Command(program, strings.Fields(command)...).CombinedOutput(); err != nil {
		t.Fatalf("tc %s: %v: %s", command, err, out)
	}
}

// The burst is more than the socket's buffer and its ring hold. AF_XDP passes the queueing discipline by.
func TestCloseSendsWhatWasWrittenToASlowLink(t *testing.T) {
	const count = 900
	e, v := Endpoint(t, rawnet.Config{}), Versions[0]
	own, peer := must(e.ListenUDP(netip.AddrPortFrom(v.Own, 0))), peerSocket(t, v.Peer)
	if !crosses(t, own, peer, peer.LocalAddr(), 1, 10*time.Second) {
		t.Fatal("the peer is out of reach")
	}
	// The peer's kernel counts, since a socket that is read late would lose some.
	Peer().Do(func() {
		netns.NFT("table ip count { chain in { type filter hook prerouting priority 0; udp length 1008 quota over " +
			"925199 bytes accept; udp length 1008 drop; }; }") // all but the last, at 1,028 bytes each
	})
	defer Peer().Do(func() { netns.NFT("delete table ip count") })
	tc(t, "qdisc add dev near root tbf rate 50mbit burst 5000 limit 10000000")
	defer tc(t, "qdisc del dev near root")
	messages := make([]rawnet.Message, count)
	for i := range messages {
		messages[i] = rawnet.Message{Data: noise(1000), Addr: peer.LocalAddr().(*net.UDPAddr).AddrPort()}
	}
	must(own.WriteBatch(messages))
	check(e.Close())
	check(peer.SetReadDeadline(time.Now().Add(10 * time.Second)))
	if _, err := peer.Read(make([]byte, 1000)); err != nil {
		t.Errorf("the last datagram did not arrive: %v", err)
	}
}

// Its outer header is UDP's too, but cutting there would give datagrams that nobody has sent.
func TestMergedFrameOfATunnelIsNotCut(t *testing.T) {
	const innerHeaders = 8 + 14 + 20 + 8
	Peer()
	dev := open(t, "near")
	e := must(rawnet.Open(dev, rawnet.Config{Addrs: []netip.Prefix{netip.PrefixFrom(Versions[0].Own, 24)}}))
	defer e.Close()
	own := must(e.ListenUDP(netip.AddrPortFrom(Versions[0].Own, 4789)))
	Peer().Do(func() {
		netns.IP("link add tunnel type vxlan id 1 remote 10.9.0.5 dstport 4789 noudpcsum", "link set tunnel addrgenmode none",
			"link set tunnel arp off up", "addr add 10.7.0.1/24 dev tunnel", "neigh flush dev far")
	})
	defer Peer().Do(func() { netns.IP("link del tunnel") })
	peer := peerSocket(t, addr("10.7.0.1"))
	check(must(peer.SyscallConn()).Control(func(fd uintptr) { check(unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, 1000)) }))
	must(peer.WriteToUDPAddrPort(bytes.Repeat(noise(1000), 3), netip.MustParseAddrPort("10.7.0.2:9")))
	eventually(t, "the datagrams, or their count", func() bool {
		buf := make([]byte, 1<<16)
		check(own.SetReadDeadline(time.Now().Add(10 * time.Millisecond)))
		n, _, err := own.ReadFrom(buf)
		if err == nil && !bytes.Equal(buf[innerHeaders:max(n, innerHeaders)], noise(1000)) {
			t.Fatalf("a datagram of %d bytes is wrong", n)
		}
		return err == nil || dev.Counters()["drop_malformed"] > 0
	})
}
