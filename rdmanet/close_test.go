package rdmanet

import (
	"bytes"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/verbs"
	"github.com/weft/weft/verbstest"
)

func TestWriteAfterPeersCloseKeepsItsData(t *testing.T) {
	eachWorld(t, func(t *testing.T, w world) {
		l, data := w.listen(t), noise(200*50)
		for turn := range 10 {
			client, server := w.connect(t, l)
			for at := 0; at < len(data); at += 50 {
				must(client.Write(data[at:][:50]))
			}
			want(t, client.Close(), nil)
			if turn%2 == 0 {
				server.Write(data)
			} else {
				server.CloseWrite()
			}
			if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, data) {
				t.Fatalf("got %d bytes, which are not the %d sent: %v", len(got), len(data), err)
			}
		}
	})
}

func TestCloseWhileThePeerWrites(t *testing.T) {
	eachWorld(t, func(t *testing.T, w world) {
		w.client, w.server = append(w.client, WithWindow(2<<20)), append(w.server, WithWindow(2<<20))
		l, data := w.listen(t), noise(3<<20)
		for range 5 {
			client, server := w.connect(t, l)
			go io.Copy(io.Discard, client)
			go func() {
				client.Write(data)
				client.Close()
			}()
			go func() {
				for err := error(nil); err == nil; {
					_, err = server.Write(data[:3000])
				}
			}()
			if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, data) {
				t.Fatalf("got %d bytes, which are not the %d sent: %v", len(got), len(data), err)
			}
		}
	})
}

func TestCloseReportsASilentPeer(t *testing.T) {
	for _, transport := range []verbs.Transport{verbs.TransportRoCE, verbs.TransportIWARP} {
		synctest.Test(t, func(t *testing.T) {
			w, host := simulate(t, verbstest.Config{Transport: transport})
			client, _ := w.pair(t)
			host.Crash()
			must(client.Write([]byte("lost")))
			want(t, client.Close(), syscall.ETIMEDOUT)
		})
	}
}

func TestCloseAfterAFailureReportsLostData(t *testing.T) {
	eachTransport(t, func(t *testing.T, s scene) {
		s.cut()
		must(s.client.Write([]byte("lost")))
		_, err := s.client.Read(make([]byte, 1))
		want(t, err, syscall.ETIMEDOUT)
		want(t, s.client.Close(), syscall.ETIMEDOUT)
	})
}

func TestCloseAfterThePeersReportsLostData(t *testing.T) {
	eachTransport(t, func(t *testing.T, s scene) {
		want(t, s.server.Close(), nil)
		time.Sleep(time.Second)
		if _, err := s.client.Write([]byte("lost")); err == nil && s.client.Close() == nil {
			t.Error("Write and Close succeeded")
		}
	})
}

func TestCloseSucceedsAfterAnExchange(t *testing.T) {
	eachWorld(t, func(t *testing.T, w world) {
		l := w.listen(t)
		for turn := range 20 {
			client, server := w.connect(t, l)
			must(client.Write([]byte("ask")))
			must(io.ReadFull(server, make([]byte, 3)))
			must(server.Write([]byte("reply")))
			closed := make(chan error)
			go func() { closed <- server.Close() }()
			must(io.ReadFull(client, make([]byte, 5)))
			if turn%2 == 0 {
				must(io.ReadAll(client))
				time.Sleep(time.Millisecond)
			}
			want(t, client.Close(), nil)
			want(t, <-closed, nil)
		}
	})
}

func TestLingeringCloseCanBeEnded(t *testing.T) {
	for name, end := range map[string]func(*Conn){
		"deadline":       func(c *Conn) { c.SetDeadline(time.Now().Add(time.Second)) },
		"later deadline": func(c *Conn) { time.AfterFunc(time.Second, func() { c.SetDeadline(time.Now()) }) },
		"second Close":   func(c *Conn) { time.AfterFunc(time.Second, func() { c.Close() }) },
	} {
		t.Run(name, func(t *testing.T) {
			eachTransport(t, func(t *testing.T, s scene) {
				s.cut()
				must(s.client.Write([]byte("late")))
				end(s.client)
				began := time.Now()
				want(t, s.client.Close(), os.ErrDeadlineExceeded)
				took(t, began, time.Second, 2*time.Second)
				want(t, s.client.Close(), net.ErrClosed)
				s.fabric.Heal()
				receives(t, s.server, []byte("late"))
			})
		})
	}
}

// crypto/tls closes so.
func TestCloseAfterAnUnfeltDeadline(t *testing.T) {
	eachTransport(t, func(t *testing.T, s scene) {
		s.cut()
		time.AfterFunc(5*time.Second, s.fabric.Heal)
		must(s.client.Write([]byte("bye")))
		s.client.SetWriteDeadline(time.Now())
		want(t, s.client.Close(), nil)
	})
}

// Both ends have read all, and close at about the same time. A lost acknowledgement must fail neither.
func TestBothEndsCloseUnderLoss(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			w, _ := simulate(t, verbstest.Config{Faults: verbstest.Faults{Loss: 0.2, Seed: seed}})
			client, server := w.pair(t)
			closed := make(chan error)
			for _, c := range []*Conn{client, server} {
				go func() {
					must(c.Write([]byte("word")))
					must(io.ReadFull(c, make([]byte, 4)))
					closed <- c.Close()
				}()
			}
			want(t, <-closed, nil)
			want(t, <-closed, nil)
		})
	}
}
