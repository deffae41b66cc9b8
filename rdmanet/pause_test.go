package rdmanet

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/verbs"
	"github.com/weft/weft/verbstest"
)

// A scene is a connection between two hosts, in virtual time.
type scene struct {
	fabric         *verbstest.Fabric
	near, far      *verbstest.Host
	client, server *Conn
}

func eachTransport(t *testing.T, test func(*testing.T, scene)) {
	for _, transport := range []verbs.Transport{verbs.TransportRoCE, verbs.TransportIWARP} {
		t.Run(string(transport), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := scene{fabric: must(verbstest.NewFabric(verbstest.Config{Transport: transport}))}
				t.Cleanup(func() { s.fabric.Close() })
				s.near, s.far = must(s.fabric.AddHost()), must(s.fabric.AddHost())
				w := world{verbs.Path(transport), s.far.Addr().String(), []Option{WithDevice(s.near.Device())}, []Option{WithDevice(s.far.Device())}}
				s.client, s.server = w.pair(t)
				time.Sleep(time.Second)
				test(t, s)
			})
		})
	}
}

func (s scene) cut() { s.fabric.Partition(s.near, s.far) }

func took(t *testing.T, began time.Time, least, most time.Duration) {
	t.Helper()
	if d := time.Since(began); d < least || d > most {
		t.Errorf("it took %v, want from %v to %v", d, least, most)
	}
}

func receives(t *testing.T, c io.Reader, data []byte) {
	t.Helper()
	if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes, which are not the %d sent: %v", len(got), len(data), err)
	}
}

func survives(t *testing.T, s scene, pause time.Duration) {
	s.cut()
	time.AfterFunc(pause, s.fabric.Heal)
	data, sent := noise(1<<20), make(chan error)
	go func() {
		_, err := s.client.Write(data)
		sent <- errors.Join(err, s.client.Close())
	}()
	receives(t, s.server, data)
	want(t, <-sent, nil)
}

func TestLongPause(t *testing.T) {
	eachTransport(t, func(t *testing.T, s scene) { survives(t, s, 15*time.Minute) })
}

func TestPatience(t *testing.T) {
	t.Setenv("WEFT_PATIENCE", "30m")
	eachTransport(t, func(t *testing.T, s scene) { survives(t, s, 29*time.Minute) })
}

func TestSilentDeath(t *testing.T) {
	eachTransport(t, func(t *testing.T, s scene) {
		time.Sleep(time.Hour) // keep-alives must not fill a queue
		must(s.server.Write([]byte("last")))
		time.Sleep(time.Second)
		s.far.Crash()
		began := time.Now()
		got, err := io.ReadAll(s.client)
		want(t, err, syscall.ETIMEDOUT)
		took(t, began, 15*time.Minute, 16*time.Minute)
		if string(got) != "last" || !os.IsTimeout(err) {
			t.Errorf("got %q and %v", got, err)
		}
	})
}

func TestRestartedServer(t *testing.T) {
	eachTransport(t, func(t *testing.T, s scene) {
		s.far.Crash()
		want(t, s.far.Restart(), nil)
		l := must(Listen(t.Context(), s.server.LocalAddr().String(), WithDevice(s.far.Device())))
		defer l.Close()
		began := time.Now()
		s.client.Write([]byte("anybody?"))
		_, err := s.client.Read(make([]byte, 1))
		want(t, err, syscall.ECONNRESET)
		took(t, began, 0, time.Second)
	})
}
