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
	c.OnClose(mr.Close)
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
		check(mr.Close())
		check(c.Close())
	}
}

func TestStoppedPeerHoldsUpNoOther(t *testing.T) {
	const timeout = 600 * time.Millisecond
	t.Setenv("WEFT_DEVICE", "iwarp")
	t.Setenv("WEFT_IWARP", "timeout="+timeout.String())
	w := newWorld(t)
	p := w.startPeer("echo")
	c, _ := w.callEcho(peerAddress)
	p.stop()
	must(c.QP().PostSend(verbs.SendWR{Op: verbs.OpRead}))
	dialled := background(func() (*cm.Conn, error) { return cm.Dial(w.ctx, peerAddress) })
	if other, _ := w.reach(w.listenAt(":0"), ""); other.PD().Device() != c.PD().Device() {
		t.Error("the connections do not share a device")
	}
	time.Sleep(2 * timeout)
	check(p.process.Signal(syscall.SIGCONT))
	check(must(dialled()).Close())
	check(w.next(c.SendCQ()).Err())
}
