//go:build tools

package cm_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

// cable adds the interfaces near, with MTU 1500, and far, with MTU 9000.
func (w *world) cable() {
	ip("link add name near mtu 1500 type veth peer name far mtu 9000",
		"link set near addrgenmode none", "link set far addrgenmode none",
		"address add fe80::1/64 dev near nodad", "address add fd00::1/64 dev near nodad",
		"address add 10.1.0.1/24 dev near", "address add 10.2.0.1/24 dev near", "address add 10.3.0.1/24 dev far",
		"link set near up", "link set far up")
	w.Cleanup(func() { ip("link delete near") })
	w.eventually(func() error {
		for _, d := range must(verbs.Devices()) {
			if !d.Ports[0].Active {
				return fmt.Errorf("%s is down", d.Name)
			}
		}
		return nil
	})
}

func TestGIDChoice(t *testing.T) {
	eachTransport(t, func(w *world, _ bool) {
		w.cable()
		l := w.listenAt(":0")
		for host, want := range map[string]string{
			"localhost": "127.0.0.1", "": "127.0.0.1", "::1": "::1", "10.1.0.1": "10.1.0.1", "10.2.0.1": "10.2.0.1",
			"::ffff:10.3.0.1": "10.3.0.1", "fd00::1": "fd00::1", "fe80::1%near": "fe80::1%near",
		} {
			client, server := w.reach(l, host)
			if got := client.LocalAddr().Addr(); got.String() != want || server.LocalAddr().Addr() != got {
				w.Errorf("dialling %q joined %v and %v, want %v", host, got, server.LocalAddr(), want)
			}
		}
		_, err := cm.Dial(w.ctx, "192.0.2.1:1") // the namespace has no route there
		w.want(err, verbs.ErrUnreachable)
	})
}

func TestOnlyChosenAddressesListen(t *testing.T) {
	eachTransport(t, func(w *world, _ bool) {
		w.cable()
		for address, other := range map[string]string{"10.1.0.1:7": "10.2.0.1", "0.0.0.0:8": "fd00::1"} {
			l := w.listenAt(address)
			_, err := cm.Dial(w.ctx, net.JoinHostPort(other, fmt.Sprint(l.Addr().Port())))
			w.want(err, cm.ErrRefused)
			check(must(net.ListenPacket("udp", net.JoinHostPort(other, "4791"))).Close())
			check(l.Close())
		}
	})
}

func TestMTUMismatch(t *testing.T) {
	eachPath(t, func(w *world, _ bool) {
		w.cable()
		l := w.listenAt("0.0.0.0:0")
		for from, to := range map[string]string{"10.1.0.1:99": "10.3.0.1", "10.3.0.1:99": "10.1.0.1"} {
			client, server := w.reach(l, to, cm.WithLocalAddr(netip.MustParseAddrPort(from)))
			if client.MTU() != 1024 || server.MTU() != 1024 || server.RemoteAddr().String() != from {
				w.Errorf("from %v, the MTUs are %d and %d", server.RemoteAddr(), client.MTU(), server.MTU())
			}
		}
	})
}

func TestLinkFlap(t *testing.T) {
	eachTransport(t, func(w *world, shm bool) {
		w.cable()
		near := open(w.T, w.device("near"), shm)
		l, on := w.listenAt("0.0.0.0:7"), cm.WithDevice(near)
		w.reach(l, "10.1.0.1", on)
		ip("link set near down")
		for must(near.NextEvent(w.ctx)).Type != verbs.EventPortDown {
		}
		_, err := cm.Dial(w.ctx, "10.1.0.1:7", on)
		w.want(err, verbs.ErrUnreachable)
		ip("link set near up")
		w.reach(l, "10.1.0.1", on)
		ip("address delete 10.1.0.1/24 dev near", "address add 10.4.0.1/24 dev near")
		w.reach(l, "10.4.0.1", on)
		ip("address add 10.1.0.1/24 dev near")
		w.reach(l, "10.1.0.1", on)
	})
}

func TestRoCEPortHeld(t *testing.T) {
	defer must(net.ListenPacket("udp", "127.0.0.1:4791")).Close()
	w := loopback(true, true)(t)
	l := w.listen()
	if err := l.WireErr(); err == nil || !strings.Contains(err.Error(), "4791") {
		t.Errorf("WireErr is %v", err)
	}
	w.talk(w.pair(l))
	_, err := w.dial(w.ctx, l.Addr().Port()^1)()
	w.want(err, cm.ErrRefused)
}

func TestChoiceOfDevice(t *testing.T) {
	const roce, iwarp = verbs.TransportRoCE, verbs.TransportIWARP
	newWorld(t).cable()
	for _, row := range []struct {
		env            string
		transport      verbs.Transport
		listen, dial   string
		client, server string
	}{
		{"", "", "", "127.0.0.1", "roce_lo", "roce_lo"},
		{"roce", "", "", "10.1.0.1", "roce_near", "roce_near"},
		{"", iwarp, "", "::1", "iwarp_lo", "iwarp_lo"},
		{"", iwarp, "10.3.0.1", "10.3.0.1", "iwarp_far", "iwarp_far"},
		{"iwarp", "", "", "fd00::1", "iwarp_near", "iwarp_near"},
		{"iwarp", "", "0.0.0.0", "", "iwarp_lo", "iwarp_lo"},
		{"iwarp_lo", "", "", "127.0.0.1", "iwarp_lo", "iwarp_lo"},
		{"iwarp_near", "", "10.3.0.1", "10.3.0.1", "iwarp_near", "iwarp_far"},
		{"iwarp_near", iwarp, "10.3.0.1", "10.3.0.1", "iwarp_near", "iwarp_far"},
		{"iwarp", roce, "", "127.0.0.1", "roce_lo", "roce_lo"},
		{"iwarp_near", roce, "", "127.0.0.1", "roce_lo", "roce_lo"},
		{"roce", iwarp, "", "127.0.0.1", "iwarp_lo", "iwarp_lo"},
		{"roce_near", iwarp, "", "127.0.0.1", "iwarp_lo", "iwarp_lo"},
	} {
		t.Run(fmt.Sprintf("%s,%s,%s", row.env, row.transport, row.dial), func(t *testing.T) {
			t.Setenv("WEFT_DEVICE", row.env)
			w, option := newWorld(t), cm.WithTransport(row.transport)
			l := must(cm.Listen(w.ctx, row.listen+":0", option))
			defer l.Close()
			if client, server := w.reach(l, row.dial, option); deviceOf(client) != row.client || deviceOf(server) != row.server {
				t.Errorf("got %s and %s, want %s and %s", deviceOf(client), deviceOf(server), row.client, row.server)
			}
		})
	}
}

func TestListenerDevice(t *testing.T) {
	w := newWorld(t)
	w.cable()
	t.Setenv("WEFT_DEVICE", "")
	wildcard := must(cm.Listen(w.ctx, ":0"))
	if wildcard.Device() != nil || new(cm.Listener).Device() != nil {
		t.Error("a listener on several devices, or on none, named one")
	}
	check(wildcard.Close())

	l := must(cm.Listen(w.ctx, "127.0.0.1:0"))
	defer l.Close()
	pd := must(l.Device().AllocPD())
	defer pd.Close()
	dialed := background(func() (*cm.Conn, error) { return cm.Dial(w.ctx, l.Addr().String()) })
	server := must(must(l.Next(w.ctx)).Accept(w.ctx, cm.WithPD(pd)))
	defer server.Close()
	defer must(dialed()).Close()
	if server.PD() != pd || deviceOf(server) != "roce_lo" {
		t.Errorf("the connection is on %s, or on another PD", deviceOf(server))
	}
}
