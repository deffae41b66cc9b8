package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbstest"
)

func must[T any](v T, err error) T { check(err); return v }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A world is a running server, and a way to reach it.
type world struct {
	*testing.T
	server *server
	fabric *verbstest.Fabric // nil on a real device
}

func start(t *testing.T, l *cm.Listener, capacity int) *world {
	w := &world{T: t, server: must(newServer(l, capacity, log.New(io.Discard, "", 0)))}
	var serving sync.WaitGroup
	serving.Go(func() { check(w.server.serve(t.Context())) })
	t.Cleanup(func() {
		serving.Wait()
		w.server.close() // fails if the test has closed the device
		l.Close()
	})
	return w
}

// simulated runs a test on a fabric, in virtual time.
func simulated(t *testing.T, config verbstest.Config, capacity int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		fabric := must(verbstest.NewFabric(config))
		t.Cleanup(func() { fabric.Close() })
		host := must(fabric.AddHost())
		w := start(t, must(cm.Listen(t.Context(), netip.AddrPortFrom(host.Addr(), 0).String(), cm.WithDevice(host.Device()))), capacity)
		w.fabric = fabric
		test(w)
	})
}

func (w *world) dial() *client {
	if w.fabric == nil {
		return w.dialWith()
	}
	return w.dialWith(cm.WithDevice(must(w.fabric.AddHost()).Device()))
}

func (w *world) dialWith(options ...cm.Option) *client {
	c := must(dial(w.Context(), w.server.listener.Addr().String(), options...))
	w.Cleanup(func() { c.close() })
	return c
}

func (w *world) put(c *client, key, value string) {
	must(c.put(w.Context(), []byte(key), []byte(value)))
}

// want checks a key's value, or with "" that it has none.
func (w *world) want(c *client, key, value string) {
	w.Helper()
	got, err := c.get(context.Background(), []byte(key))
	if string(got) != value || errors.Is(err, errNotFound) != (value == "") {
		w.Fatalf("%s is %q (%v), want %q", key, got, err, value)
	}
}
