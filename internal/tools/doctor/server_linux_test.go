package doctor

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// serve starts a server, which must end with the test. The channel has each client's fate.
func serve(t *testing.T) (address string, fates chan error) {
	l, ended := listen(t), make(chan error)
	fates = make(chan error, 2*maxClients)
	go func() { ended <- Serve(t.Context(), l, func(_ net.Addr, err error) { fates <- err }) }()
	t.Cleanup(func() {
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the server ended with %v", err)
		}
	})
	return l.Addr().String(), fates
}

// dial's connection outlives the test's context, so a server must not wait for it.
func dial(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	conn.SetDeadline(time.Now().Add(time.Minute))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// recite sends a text, and returns all that the peer says.
func recite(conn net.Conn, text string) string {
	defer conn.Close()
	io.WriteString(conn, text)
	conn.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func TestServerOutlivesBadClients(t *testing.T) {
	address, fates := serve(t)
	round := func(old, new string) string { return greeting + goodHello + strings.Replace(goodRound, old, new, 1) }
	for text, want := range map[string]string{
		"":                             "hung up",
		"GET / HTTP/1.1\n":             "not weft doctor",
		"weft-doctor 2\n":              "speaks version 2",
		strings.Repeat("x", 2*maxLine): "more than 4096 bytes",
		greeting + "{\n":               "malformed",
		greeting + "{}\n":              "bad addresses",
		greeting + strings.Replace(goodHello, "4096", "4097", 1): "no MTU",
		round(":64", ":32769"):         "out of bounds",
		round(":256", ":0"):            "out of bounds",
		round(":1000", ":31000000000"): "out of bounds",
		round(":5", ":16777216"):       "24 bits",
		greeting + goodHello + strings.Repeat(strings.Replace(goodRound, "roce", "other", 1), maxRounds): "its 32 rounds",
	} {
		recite(dial(t, address), text)
		if err := <-fates; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q: got %v, want %q", text, err, want)
		}
	}
	report := ExaminePeer(t.Context(), address, MaxWait)
	if last := report[len(report)-1]; last.ID != PeerTransfer || report.Count(OK) != len(report) || <-fates != nil {
		t.Errorf("a good client got %v", last)
	}
}

func TestServerSendsOnlyToItsClient(t *testing.T) {
	address, _ := serve(t)
	answer := recite(dial(t, address), greeting+strings.Replace(goodHello, "127.0.0.1:1", "127.0.0.2:1", 1)+goodRound)
	if !strings.Contains(answer, "addresses are translated") {
		t.Errorf("got %s", answer)
	}
}

func TestServerBoundsItsClients(t *testing.T) {
	address, _ := serve(t)
	greeted := func(conn net.Conn, wait time.Duration) bool {
		conn.SetReadDeadline(time.Now().Add(wait))
		_, err := io.ReadFull(conn, make([]byte, len(greeting)))
		return err == nil
	}
	var last net.Conn
	for i := range maxClients {
		if last = dial(t, address); !greeted(last, time.Minute) {
			t.Fatalf("client %d is not greeted", i)
		}
	}
	extra := dial(t, address)
	if greeted(extra, 50*time.Millisecond) {
		t.Fatal("one too many is served")
	}
	if last.Close(); !greeted(extra, time.Minute) {
		t.Error("a free place is not given to the client that waits")
	}
}

func TestClientNamesBadServers(t *testing.T) {
	for text, want := range map[string]string{
		"SSH-2.0\x1b\n":                            `it said "SSH-2.0\x1b\n"`,
		"weft-doctor 9\n":                          "speaks version 9",
		greeting + goodHello:                       "hung up",
		greeting + goodHello + `{"qpn":-1}` + "\n": "malformed",
	} {
		l := listen(t)
		go func() {
			if conn, err := l.Accept(); err == nil {
				recite(conn, text)
			}
		}()
		report := ExaminePeer(t.Context(), l.Addr().String(), MaxWait)
		if last := report[len(report)-1]; last.ID != PeerProtocol || last.Level != Broken || !strings.Contains(last.Seen, want) {
			t.Errorf("%q: got %v, want %q", text, last, want)
		}
	}
}

func TestClientCanBeCancelled(t *testing.T) {
	l := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan Report)
	go func() { ended <- ExaminePeer(ctx, l.Addr().String(), MaxWait) }()
	conn, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	conn.Read(make([]byte, 1))
	cancel()
	if report := <-ended; !strings.Contains(report[0].Seen, net.ErrClosed.Error()) {
		t.Errorf("got %v", report[0])
	}
}
