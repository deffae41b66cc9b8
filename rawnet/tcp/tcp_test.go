package tcp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/weft/weft/rawnet"
	"github.com/weft/weft/rawnet/tcp"
	"github.com/weft/weft/test/likenet"
	"github.com/weft/weft/verbstest"
)

var server = netip.MustParseAddrPort("10.1.0.2:80")

// onFabric returns a stack at 10.1.0.1, and one at the server's address.
func onFabric(t *testing.T, faults verbstest.Faults) (near, far *tcp.Stack, farEnd *rawnet.Endpoint) {
	fabric := must(verbstest.NewFabric(verbstest.Config{Faults: faults}))
	t.Cleanup(func() { fabric.Close() })
	farEnd = endpointOn(fabric, "10.1.0.2/24")
	nearEnd := endpointOn(fabric, "10.1.0.1/24")
	t.Cleanup(func() { nearEnd.Close(); farEnd.Close() })
	return must(tcp.New(nearEnd)), must(tcp.New(farEnd)), farEnd
}

func connect(t *testing.T, dial func() (net.Conn, error), l net.Listener) (a, b net.Conn) {
	a, b = must(dial()), must(l.Accept())
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func testConn(t *testing.T, dial func() (net.Conn, error), l net.Listener) {
	defer l.Close()
	nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
		a, b = connect(t, dial, l)
		return a, b, func() { a.Close(); b.Close() }, nil
	})
}

func TestConnOnAFabric(t *testing.T) {
	near, far, _ := onFabric(t, verbstest.Faults{Loss: 0.002, Corrupt: 0.002, Reorder: 0.01, Duplicate: 0.01, Seed: 1})
	testConn(t, func() (net.Conn, error) { return near.Dial(t.Context(), server) }, must(far.Listen(server)))
}

func TestCloseDeliversWhatWasWritten(t *testing.T) {
	near, far, _ := onFabric(t, verbstest.Faults{Delay: 5 * time.Millisecond})
	a, b := connect(t, func() (net.Conn, error) { return near.Dial(t.Context(), server) }, must(far.Listen(server)))
	text, got := strings.Repeat("last words", 50000), make(chan string)
	go func() { data, _ := io.ReadAll(b); got <- string(data) }()
	must(io.WriteString(a, text))
	if err := errors.Join(a.Close(), near.Close()); err != nil || <-got != text {
		t.Errorf("the text did not arrive whole, and the error is %v", err)
	}
}

func TestLikeNet(t *testing.T) {
	near, far, _ := onFabric(t, verbstest.Faults{})
	likenet.Streams{
		Listen: func(address string) (net.Listener, error) { return far.Listen(netip.MustParseAddrPort(address)) },
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return near.Dial(ctx, netip.MustParseAddrPort(address))
		},
		Address: "10.1.0.2:0",
	}.Check(t)
}

func TestErrors(t *testing.T) {
	near, far, farEnd := onFabric(t, verbstest.Faults{})
	want := func(what string, want error) func(any, error) {
		return func(_ any, err error) {
			t.Helper()
			if !errors.Is(err, want) {
				t.Errorf("%s gives %v, want %v", what, err, want)
			}
		}
	}
	dial, buf := func() (net.Conn, error) { return near.Dial(t.Context(), server) }, make([]byte, 1)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	want("a closed port", syscall.ECONNREFUSED)(dial())
	want("a silent host", context.DeadlineExceeded)(near.Dial(brief, netip.MustParseAddrPort("10.1.0.9:80")))
	want("no route", syscall.EHOSTUNREACH)(near.Dial(t.Context(), netip.MustParseAddrPort("10.2.0.9:80")))
	want("a second stack", syscall.EADDRINUSE)(tcp.New(farEnd))
	l := must(far.Listen(netip.AddrPortFrom(netip.Addr{}, 80)))
	want("a second listener", syscall.EADDRINUSE)(far.Listen(netip.MustParseAddrPort("[::]:80")))

	a, b := connect(t, dial, l)
	a.SetReadDeadline(time.Now())
	want("a late read", os.ErrDeadlineExceeded)(a.Read(buf))
	want("CloseWrite", nil)(nil, a.(interface{ CloseWrite() error }).CloseWrite())
	want("a read at the end", io.EOF)(b.Read(buf))
	want("a write at the end", syscall.EPIPE)(a.Write(buf))
	time.AfterFunc(10*time.Millisecond, func() { a.Close() })
	a.SetReadDeadline(time.Time{})
	want("a read that Close wakes", net.ErrClosed)(a.Read(buf))

	a, b = connect(t, dial, l)
	go near.Close()
	want("a read as the stack closes", net.ErrClosed)(a.Read(buf))
	want("its peer's read", syscall.ECONNRESET)(b.Read(buf))
	time.AfterFunc(10*time.Millisecond, func() { farEnd.Close() })
	want("Accept as the endpoint closes", net.ErrClosed)(l.Accept())
}
