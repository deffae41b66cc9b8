//go:build tools

package rdmanet

import (
	"bytes"
	"io"
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

// TCP takes the data long before the slow link has carried it.
func TestExitAfterCloseOnASlowLink(t *testing.T) {
	tc := func(args string) ([]byte, error) {
		return exec.Command("sh", "-c", "PATH=$PATH:/sbin tc qdisc "+args).CombinedOutput()
	}
	if out, err := tc("add dev lo root tbf rate 8mbit burst 128k limit 4m"); err != nil {
		t.Fatalf("the link cannot be slowed: %v: %s", err, out)
	}
	defer tc("del dev lo root")
	w := worlds[string(verbs.PathIWARP)](t)
	w.server = []Option{WithWindow(lastWords)}
	l := w.listen(t)
	sender := netns.Self(envSendTo + "=" + l.Addr().String())
	want(t, sender.Start(), nil)
	server := must(l.Accept())
	defer server.Close()
	got, err := io.ReadAll(server)
	if want(t, sender.Wait(), nil); err != nil || !bytes.Equal(got, noise(lastWords)) {
		t.Fatalf("got %d bytes, which are not the %d sent: %v", len(got), lastWords, err)
	}
}

func TestFallback(t *testing.T) {
	for name, obstruct := range map[string]func(*testing.T, *world){
		"firewall": func(t *testing.T, _ *world) {
			netns.NFT("add table ip wall", "add chain ip wall in { type filter hook input priority 0; }", "add rule ip wall in udp dport 4791 drop")
			t.Cleanup(func() { netns.NFT("delete table ip wall") })
		},
		"NAT": func(t *testing.T, _ *world) {
			netns.NFT("add table ip nat", "add chain ip nat out { type nat hook postrouting priority 100; }", "add rule ip nat out udp dport 4791 snat to 127.0.0.9")
			t.Cleanup(func() { netns.NFT("delete table ip nat") })
		},
		"port held": func(t *testing.T, _ *world) {
			holder := must(net.ListenPacket("udp", "127.0.0.1:4791"))
			t.Cleanup(func() { holder.Close() })
		},
		"server without RoCE": func(t *testing.T, w *world) {
			t.Setenv("WEFT_SHM", "on")
			w.server = []Option{WithTransport(verbs.TransportIWARP)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("WEFT_SHM", "off")
			w := world{path: verbs.PathIWARP, host: "127.0.0.1"}
			obstruct(t, &w)
			client, server := w.pair(t)
			go echo(server)
			echoes(t, client, noise(100_000))
		})
	}
}

// onAnotherHost gives test a server with an address of its own, and a connection to it over RoCE.
// start runs one more server there.
func onAnotherHost(t *testing.T, address string, test func(c *Conn, kill func(), start func(address string) func())) {
	netns.Run(t, func() {
		peer := netns.NewPeer("near", "far")
		defer netns.IP("link del near")
		netns.IP("addr add 10.7.0.1/24 dev near")
		peer.Do(func() { netns.IP("addr add 10.7.0.2/24 dev far") })
		start := func(address string) (kill func()) {
			server := netns.Self(envServer + "=" + address)
			out := must(server.StdoutPipe())
			peer.Do(func() { want(t, server.Start(), nil) })
			firstLine(out)
			return func() { server.Process.Kill(); server.Wait() }
		}
		kill := start(address)
		defer kill()
		c := must(Dial(t.Context(), "10.7.0.2:7471", WithTransport(verbs.TransportRoCE)))
		defer c.Close()
		c.SetDeadline(time.Now().Add(10 * time.Second))
		roundTrip(c, noise(100))
		test(c, kill, start)
	})
}

func wantReset(t *testing.T, c *Conn) {
	t.Helper()
	c.Write(noise(100))
	_, err := c.Read(make([]byte, 1))
	want(t, err, syscall.ECONNRESET)
}

func TestClosedPort(t *testing.T) {
	onAnotherHost(t, "10.7.0.2:7471", func(c *Conn, kill func(), _ func(string) func()) {
		kill()
		wantReset(t, c)
	})
}

func TestDialToAClosedPort(t *testing.T) {
	onAnotherHost(t, "10.7.0.2:7471", func(c *Conn, kill func(), _ func(string) func()) {
		want(t, c.Close(), nil)
		time.Sleep(100 * time.Millisecond) // for the disconnect, whose repeats would use up the ICMP errors
		kill()
		_, err := Dial(t.Context(), "10.7.0.2:7471", WithTransport(verbs.TransportRoCE))
		want(t, err, syscall.ECONNREFUSED)
	})
}

func TestRestartedProcess(t *testing.T) {
	for name, address := range map[string]string{"address": "10.7.0.2:7471", "wildcard": ":7471"} {
		t.Run(name, func(t *testing.T) {
			onAnotherHost(t, address, func(c *Conn, kill func(), start func(string) func()) {
				kill()
				defer start(address)()
				wantReset(t, c)
			})
		})
	}
}

// Other processes keep UDP port 4791 open.
func TestDeathBesideOtherProcesses(t *testing.T) {
	onAnotherHost(t, "10.7.0.2:7471", func(c *Conn, kill func(), start func(string) func()) {
		defer start("10.7.0.2:7472")()
		defer start("10.7.0.2:7473")()
		kill()
		wantReset(t, c)
	})
}
