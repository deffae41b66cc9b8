//go:build tools

package link

import (
	"encoding/binary"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/test/netns"
)

const (
	envUDPRole  = "WEFT_TEST_UDP_ROLE"
	udpPatience = 30 * time.Second
)

// udpNetworkScript makes an interface that has multicast and link-local addresses.
const udpNetworkScript = `address add fd00::1/128 dev lo nodad
link add near mtu 1500 type veth peer name far
link set near up
link set far up
address add 192.0.2.1/24 dev near
address add 198.51.100.1/24 dev far
address add fe80::1/64 dev near nodad
address add fe80::2/64 dev far nodad
`

// rerunAs returns a command that runs the current test again, in a role.
func rerunAs(t *testing.T, role string) *exec.Cmd {
	return netns.Self(envUDPRole+"="+role, "-test.run=^"+t.Name()+"$", "-test.timeout=2m", "-test.v")
}

// inOwnNetwork runs a test in a new network namespace, where the port is free.
func inOwnNetwork(t *testing.T, test func()) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	netns.Run(t, func() {
		netns.IP(udpNetworkScript)
		newUDPHost(t).until("IPv6, which the kernel sets up later", func() bool {
			routes, _ := exec.Command("ip", "-6", "route", "show", "table", "local").Output()
			return !slices.ContainsFunc([]string{"fd00::1 ", "fe80::1 ", "fe80::2 ", "ff00::/8 dev near", "ff00::/8 dev far"},
				func(route string) bool { return !strings.Contains(string(routes), route) })
		})
		test()
	})
}

func udpAddress(ip string) Address { return netip.MustParseAddr(ip).As16() }

// udpHost is a poller and its sockets, which the test's goroutine drives.
type udpHost struct {
	*testing.T
	poller *sys.Poller
}

// udpEnd is a socket, and what it has received.
type udpEnd struct {
	*udpSocket
	host    udpHost
	bursts  []Burst
	readies int
}

func newUDPHost(t *testing.T) udpHost {
	poller, err := sys.NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(poller.Close)
	return udpHost{t, poller}
}

func (h udpHost) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// open opens a socket that claims the blocks of some QPs, and receives when it is ready.
func (h udpHost) open(iface, ip string, qpns ...uint32) *udpEnd {
	h.Helper()
	e := &udpEnd{host: h}
	socket, err := NewUDP(h.poller, iface).Open(udpAddress(ip), func() {
		e.readies++
		e.Receive(e.keep)
	})
	h.must(err)
	h.Cleanup(socket.Close)
	e.udpSocket = socket.(*udpSocket)
	for _, qpn := range qpns {
		h.must(e.Claim(portshare.BlockKey(qpn)))
	}
	return e
}

// until runs the poller until done.
func (h udpHost) until(what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(udpPatience); !done(); h.poller.Wait(time.Now().Add(time.Millisecond)) {
		if time.Now().After(deadline) {
			h.Fatalf("waited in vain for %s", what)
		}
	}
}

// drain runs the poller until nothing is ready.
func (h udpHost) drain() {
	h.Helper()
	h.until("quiet", func() bool { return !h.poller.Dispatch() })
}

func (e *udpEnd) keep(b *Burst) {
	kept := *b
	kept.Data = slices.Clone(b.Data)
	e.bursts = append(e.bursts, kept)
}

// take waits for exactly n packets, and returns each as a burst of its own.
func (e *udpEnd) take(n int) (packets []Burst) {
	e.host.Helper()
	e.host.until("packets", func() bool {
		for _, b := range e.bursts {
			for packet := range slices.Chunk(b.Data, b.Segment) {
				b.Data = packet
				packets = append(packets, b)
			}
		}
		e.bursts = nil
		return len(packets) >= n
	})
	if len(packets) != n {
		e.host.Fatalf("got %d packets, want %d", len(packets), n)
	}
	return packets
}

// burstTo makes a sealed burst, with one packet of size bytes for each QP.
func (e *udpEnd) burstTo(dest Address, size int, qpns ...uint32) *Burst {
	b := &Burst{Flow: ib.Flow{Source: e.local, Dest: dest, SourcePort: ib.UDPPort}, TrafficClass: ECNCapable, HopLimit: 64, Segment: size}
	for i, qpn := range qpns {
		packet := make([]byte, size)
		binary.BigEndian.PutUint32(packet[4:], qpn)
		binary.BigEndian.PutUint32(packet[8:], uint32(i))
		b.Seal(packet, ib.ID(i))
		b.Data = append(b.Data, packet...)
	}
	return b
}

func (e *udpEnd) sendTo(dest Address, qpns ...uint32) {
	e.host.Helper()
	e.host.must(e.Send(e.burstTo(dest, 64, qpns...)))
}

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}
