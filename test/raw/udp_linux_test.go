//go:build tools

package raw

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/rawnet"
)

func TestMain(m *testing.M) {
	beChild()
	Main(m)
}

func atPeer(t *testing.T, command string) string {
	t.Helper()
	var out bytes.Buffer
	words := strings.Fields(command)
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr = &out, &out
	if Start(t, cmd); cmd.Wait() != nil {
		t.Fatalf("%s: %s", command, &out)
	}
	return out.String()
}

func peerSocket(t *testing.T, at netip.Addr) (c *net.UDPConn) {
	Peer().Do(func() { c = must(net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(at, 0)))) })
	t.Cleanup(func() { c.Close() })
	return c
}

func noise(size int) []byte {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return data
}

// crosses reports whether a datagram arrives in time. Others may be late copies, but none may be wrong.
func crosses(t *testing.T, from, to net.PacketConn, address net.Addr, size int, patience time.Duration) bool {
	must(from.WriteTo(noise(size), address))
	check(to.SetReadDeadline(time.Now().Add(patience)))
	for buf := make([]byte, 1<<16); ; {
		n, _, err := to.ReadFrom(buf)
		if err != nil || !bytes.Equal(buf[:n], noise(n)) {
			if err == nil {
				t.Fatalf("a datagram of %d bytes is wrong", n)
			}
			return false
		}
		if n == size {
			return true
		}
	}
}

// edges are the sizes around those where a datagram needs one more fragment.
func edges(to netip.Addr) []int {
	whole, each, most := 1472, 1480, 65507
	if to.Is6() {
		whole, each, most = 1452, 1448, 65527
	}
	sizes := []int{0, 1, most - 1, most}
	for _, edge := range []int{whole, 2*each - 8, 3*each - 8, 44*each - 8} {
		for size := edge - 9; size <= edge+9; size++ {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

func TestPing(t *testing.T) {
	for _, mac := range []net.HardwareAddr{nil, macA[:]} {
		t.Run(mac.String(), func(t *testing.T) {
			Endpoint(t, rawnet.Config{MAC: mac}, Checked(t, "icmp.type==0", "icmpv6.type==129", "arp.opcode==2", "icmpv6.nd.na.flag.s==1"))
			atPeer(t, "ip neigh flush dev far")
			for _, v := range Versions {
				for _, args := range []string{v.Own.String(), "-s 20000 " + v.Own.String(), v.Kernel.String()} {
					if out := atPeer(t, "ping -c 2 -A -w 10 "+args); strings.Contains(out, "wrong") || strings.Contains(out, "DUP") {
						t.Error(out)
					}
				}
			}
		})
	}
}

func TestUDPAtTheFragmentEdges(t *testing.T) {
	e := Endpoint(t, rawnet.Config{}, Checked(t, "ip.src==10.9.0.5 && udp.checksum.status==1", "ipv6.src==fd09::5 && udp.checksum.status==1"))
	for _, v := range Versions {
		own := must(e.ListenUDP(netip.AddrPortFrom(v.Own, 0)))
		for _, peer := range []*net.UDPConn{peerSocket(t, v.Peer), peerSocket(t, v.Beyond)} {
			for _, size := range edges(v.Own) {
				if !crosses(t, own, peer, peer.LocalAddr(), size, 10*time.Second) || !crosses(t, peer, own, own.LocalAddr(), size, 10*time.Second) {
					t.Fatalf("%d bytes did not cross to and from %v: %v", size, peer.LocalAddr(), e.Counters())
				}
			}
		}
	}
}

func TestUDPWithLoss(t *testing.T) {
	e := Endpoint(t, rawnet.Config{}, Lossy(t))
	for _, v := range Versions {
		own, peer := must(e.ListenUDP(netip.AddrPortFrom(v.Own, 0))), peerSocket(t, v.Peer)
		for _, size := range edges(v.Own) {
			eventually(t, "a datagram to the peer", func() bool { return crosses(t, own, peer, peer.LocalAddr(), size, 10*time.Millisecond) })
			eventually(t, "a datagram from the peer", func() bool { return crosses(t, peer, own, own.LocalAddr(), size, 10*time.Millisecond) })
		}
		atPeer(t, "ping -c 20 -i 0.002 -w 20 "+v.Own.String())
	}
}

func TestMergedDatagramsComeApart(t *testing.T) {
	e := Endpoint(t, rawnet.Config{})
	for _, v := range Versions {
		own, peer := must(e.ListenUDP(netip.AddrPortFrom(v.Own, 0))), peerSocket(t, v.Peer)
		check(must(peer.SyscallConn()).Control(func(fd uintptr) { check(unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, 1000)) }))
		must(peer.WriteTo(noise(9500), own.LocalAddr()))
		check(own.SetReadDeadline(time.Now().Add(10 * time.Second)))
		for rest, buf := noise(9500), make([]byte, 1<<16); len(rest) > 0; rest = rest[min(1000, len(rest)):] {
			if n, _, err := own.ReadFrom(buf); !bytes.Equal(buf[:n], rest[:min(1000, len(rest))]) {
				t.Fatalf("got %d bytes and the error %v", n, err)
			}
		}
	}
}

func TestMulticast(t *testing.T) {
	e := Endpoint(t, rawnet.Config{}, Checked(t, "igmp.type==0x16", "igmp.type==0x17", "icmpv6.type==131", "icmpv6.type==132"))
	for _, group := range []netip.AddrPort{netip.MustParseAddrPort("239.9.9.9:7000"), netip.MustParseAddrPort("[ff05::9]:7000")} {
		own, to := must(e.ListenUDP(netip.AddrPortFrom(netip.Addr{}, group.Port()))), net.UDPAddrFromAddrPort(group)
		check(own.JoinGroup(group.Addr()))
		var peer *net.UDPConn
		Peer().Do(func() { peer = must(net.ListenMulticastUDP("udp", must(net.InterfaceByName("far")), to)) })
		local := must(net.ListenMulticastUDP("udp", must(net.InterfaceByName("near")), to))
		if !crosses(t, own, peer, to, 3000, 10*time.Second) || !crosses(t, peer, own, to, 3001, 10*time.Second) || !crosses(t, peer, local, to, 9, 10*time.Second) {
			t.Errorf("%v does not reach all its members: %v", group, e.Counters())
		}
		check(errors.Join(own.Close(), peer.Close(), local.Close()))
	}
}

func TestClosedPortIsRefused(t *testing.T) {
	Endpoint(t, rawnet.Config{})
	for _, v := range Versions {
		var c net.Conn
		Peer().Do(func() { c = must(net.Dial("udp", netip.AddrPortFrom(v.Own, 9).String())) })
		must(c.Write(noise(9)))
		check(c.SetDeadline(time.Now().Add(10 * time.Second)))
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("the peer's read gives %v", err)
		}
		c.Close()
	}
}

// Its server answers a ping by clearing the flag of the client.
func TestSockperf(t *testing.T) {
	const flagsAt, fromClient, wantsPong = 9, 1, 2
	c := must(Endpoint(t, rawnet.Config{}).ListenUDP(netip.AddrPortFrom(netip.Addr{}, 11111)))
	go func() {
		for m := []rawnet.Message{{Data: make([]byte, 1<<16)}}; ; {
			if _, err := c.ReadBatch(m); err != nil {
				return
			}
			if data := m[0].Data; len(data) > flagsAt && data[flagsAt]&wantsPong != 0 {
				data[flagsAt] &^= fromClient
				c.WriteBatch(m)
			}
		}
	}()
	out := atPeer(t, "timeout 30 sockperf ping-pong -i 10.9.0.5 -t 1 -m 2000 --data-integrity")
	if !regexp.MustCompile(`ReceivedMessages=[1-9]\d`).MatchString(out) || !strings.Contains(out, "dropped messages = 0; # duplicated messages = 0") {
		t.Error(out)
	}
}

func TestNoAllocations(t *testing.T) {
	e, v := Endpoint(t, rawnet.Config{}), Versions[0]
	own, peer := must(e.ListenUDP(netip.AddrPortFrom(v.Own, 7))), peerSocket(t, v.Peer)
	check(errors.Join(own.SetDeadline(time.Now().Add(time.Minute)), peer.SetDeadline(time.Now().Add(time.Minute))))
	to, buf := peer.LocalAddr().(*net.UDPAddr).AddrPort(), make([]byte, 5000)
	for _, size := range []int{64, 1000, 5000} {
		if n := testing.AllocsPerRun(1000, func() {
			must(own.WriteToUDPAddrPort(buf[:size], to))
			n, from, err := peer.ReadFromUDPAddrPort(buf)
			must(peer.WriteToUDPAddrPort(buf[:must(n, err)], from))
			_, _, err = own.ReadFromUDPAddrPort(buf)
			check(err)
		}); n > 0 {
			t.Errorf("a round trip of %d bytes allocates %v times", size, n)
		}
	}
}
