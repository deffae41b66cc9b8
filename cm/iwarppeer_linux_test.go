package cm_test

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

const lastWordsSize = 256 << 10

// streamRoles are the peers that know nothing of their transport.
var streamRoles = map[string]func(context.Context){
	"echo": echo,
	"abroad": func(ctx context.Context) {
		ip(fmt.Sprint("link add name far type veth peer name near netns ", os.Getppid()), "address add 10.5.0.2/24 dev far", "link set far up")
		echo(ctx)
	},
	"last words": func(ctx context.Context) {
		fmt.Println("dialling")
		c := must(cm.Dial(ctx, peerAddress))
		mr := must(c.PD().RegMR(bytes.Repeat([]byte{1}, lastWordsSize), 0))
		must(c.QP().Do(ctx, verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.SGE(0, lastWordsSize)}}))
		os.Exit(0)
	},
}

// echo tells each client its address, and sends back its first message.
func echo(ctx context.Context) {
	var mr *verbs.MR
	l := must(cm.Listen(ctx, ":7471", cm.WithPrepare(func(c *cm.Conn) error {
		mr = postRecv(c, 64)
		c.SetPrivateData([]byte(c.RemoteAddr().String()))
		return nil
	})))
	fmt.Println("listening")
	for {
		c := must(l.Accept(ctx))
		var wcs [1]verbs.WC
		must(c.RecvCQ().Wait(ctx, wcs[:]))
		must(c.QP().Do(ctx, verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.SGE(0, wcs[0].Length)}}))
	}
}

// callEcho returns a connection that has worked, and the address that the server saw.
func (w *world) callEcho(address string) (c *cm.Conn, seen netip.AddrPort) {
	w.Helper()
	w.eventually(func() (err error) {
		c, err = cm.Dial(w.ctx, address)
		return err
	})
	w.Cleanup(func() { c.Close() })
	mr := postRecv(c, 64)
	must(c.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("hello")}))
	if wc := w.next(c.RecvCQ()); wc.Err() != nil || string(mr.Bytes()[:wc.Length]) != "hello" {
		w.Fatalf("the echo is %q: %v", mr.Bytes(), wc.Err())
	}
	return c, netip.MustParseAddrPort(strings.TrimRight(string(c.PrivateData()), "\x00"))
}

func TestSameProgramOnEachTransport(t *testing.T) {
	for env, path := range map[string]verbs.Path{"roce": verbs.PathShm, "iwarp": verbs.PathIWARP, "iwarp_lo": verbs.PathIWARP} {
		t.Run(env, func(t *testing.T) {
			t.Setenv("WEFT_DEVICE", env)
			w := newWorld(t)
			p := w.startPeer("echo")
			c, seen := w.callEcho(peerAddress)
			if c.QP().Path() != path || seen != c.LocalAddr() {
				t.Errorf("the path is %s, and the server saw %v as %v", c.QP().Path(), c.LocalAddr(), seen)
			}
			p.kill()
			w.wantEnd(c, cm.ErrDisconnected)
		})
	}
}

func TestSendThenExit(t *testing.T) {
	t.Setenv("WEFT_DEVICE", "iwarp")
	w := newWorld(t)
	l := w.listenAt(peerAddress)
	for _, late := range []bool{false, true} {
		p := w.startPeer("last words")
		var mr *verbs.MR
		c := must(must(l.Next(w.ctx)).Accept(w.ctx, cm.WithPrepare(func(c *cm.Conn) error {
			if !late {
				mr = postRecv(c, lastWordsSize)
			}
			return nil
		})))
		if late {
			p.lines.ReadString('\n') // until it has exited
			mr = postRecv(c, lastWordsSize)
		}
		if wc := w.next(c.RecvCQ()); wc.Err() != nil || bytes.Count(mr.Bytes(), []byte{1}) != lastWordsSize {
			t.Fatalf("with late=%v, the message came as %+v: %v", late, wc, wc.Err())
		}
		w.wantEnd(c, cm.ErrDisconnected)
		check(c.Close())
	}
}

// A stopped peer's kernel takes the request, and so cannot be told from a slow program.
func TestStoppedPeerHoldsUpNoOther(t *testing.T) {
	const timeout = 600 * time.Millisecond
	t.Setenv("WEFT_DEVICE", "iwarp")
	t.Setenv("WEFT_IWARP", "timeout="+timeout.String())
	w := newWorld(t)
	p := w.startPeer("echo")
	c, _ := w.callEcho(peerAddress)
	p.stop()
	start := time.Now()
	must(c.QP().PostSend(verbs.SendWR{Op: verbs.OpRead}))
	dialled := background(func() (*cm.Conn, error) { return cm.Dial(w.ctx, peerAddress) })
	if other, _ := w.reach(w.listenAt(":0"), ""); other.PD().Device() != c.PD().Device() {
		t.Error("the connections do not share a device")
	}
	_, err := dialled()
	w.want(err, cm.ErrNoAnswer)
	w.wantTook(start, timeout, timeout)
	check(p.process.Signal(syscall.SIGCONT))
	check(w.next(c.SendCQ()).Err())
}

// startAbroad starts an iWARP echo server at 10.5.0.2, beyond the interface near.
func (w *world) startAbroad() {
	w.Setenv("WEFT_DEVICE", "iwarp")
	w.startPeer("abroad")
	w.Cleanup(func() { ip("link delete near") })
	ip("address add 10.5.0.1/24 dev near", "address add 10.5.0.3/24 dev near", "link set near up")
}

func TestDialThroughNAT(t *testing.T) {
	w := newWorld(t)
	w.startAbroad()
	nft("add table ip nat",
		"add chain ip nat out { type nat hook output priority -100; }",
		"add rule ip nat out ip daddr 10.5.0.9 tcp dport 80 dnat to 10.5.0.2:7471",
		"add chain ip nat post { type nat hook postrouting priority 100; }",
		"add rule ip nat post tcp dport 7471 snat to 10.5.0.3:2000")
	t.Cleanup(func() { nft("delete table ip nat") })
	c, seen := w.callEcho("10.5.0.9:80")
	if seen.String() != "10.5.0.3:2000" || c.LocalAddr().Addr().String() != "10.5.0.1" || c.RemoteAddr().String() != "10.5.0.9:80" {
		t.Errorf("the client has %v to %v, and the server saw %v", c.LocalAddr(), c.RemoteAddr(), seen)
	}
}

func TestVanishedHostIsFoundWhileIdle(t *testing.T) {
	const timeout = 2 * time.Second
	t.Setenv("WEFT_IWARP", "timeout="+timeout.String())
	w := newWorld(t)
	w.startAbroad()
	start := time.Now()
	c, _ := w.callEcho("10.5.0.2:7471")
	postRecv(c, 8)
	ip("link set near down")
	w.wantEnd(c, cm.ErrDisconnected)
	w.wantTook(start, timeout, timeout+timeout/4)
	if err := w.next(c.RecvCQ()).Err(); !strings.Contains(fmt.Sprint(err), "is lost") {
		t.Errorf("the receive ended with %v", err)
	}
}

func TestVanishedHostIsFoundWhileBusy(t *testing.T) {
	const timeout = 2 * time.Second
	t.Setenv("WEFT_IWARP", "timeout="+timeout.String())
	for name, cut := range map[string]string{"link down": "link set near down", "no answer": "neighbour replace 10.5.0.2 lladdr 02:00:00:00:00:09 dev near"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.startAbroad()
			start := time.Now()
			c, _ := w.callEcho("10.5.0.2:7471")
			ip(cut)
			must(c.QP().PostSend(verbs.SendWR{Op: verbs.OpRead}))
			w.want(w.next(c.SendCQ()).Err(), verbs.StatusRetryExceeded)
			w.wantTook(start, timeout-timeout/20, 2*timeout)
		})
	}
}
