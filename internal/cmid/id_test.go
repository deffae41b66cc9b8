package cmid

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/internal/provider"
)

var calls = map[string]func(*ID) error{
	"Bind":         func(id *ID) error { return id.Bind(at("192.0.2.1:0")) },
	"Listen":       func(id *ID) error { return id.Listen(1) },
	"Resolve":      func(id *ID) error { return id.Resolve(context.Background(), at(farPeer)) },
	"ResolveGroup": func(id *ID) error { return id.Resolve(context.Background(), at("239.1.1.1:0")) },
	"Join":         func(id *ID) error { _, err := id.Join(context.Background()); return err },
	"Connect":      func(id *ID) error { return id.Connect(provider.CMParams{}) },
	"Accept":       func(id *ID) error { return id.Accept(provider.CMParams{}) },
	"Reject":       func(id *ID) error { return id.Reject(nil) },
	"INIT":         func(id *ID) error { _, _, err := id.QPAttr(provider.StateInit); return err },
	"RTR":          func(id *ID) error { _, _, err := id.QPAttr(provider.StateRTR); return err },
	"Establish":    (*ID).Establish,
	"Disconnect":   (*ID).Disconnect,
	"Close":        (*ID).Close,
}

func TestCallOrder(t *testing.T) {
	const withPeer = "Accept Reject INIT RTR Establish Disconnect Close"
	for _, row := range []struct{ past, allowed, invalid string }{
		{"", "Bind Resolve ResolveGroup Close", "Join"},
		{"Bind", "Listen Resolve ResolveGroup Close", "Join"},
		{"Bind Listen", "Close", "Join"},
		{"Resolve", "Connect INIT Close", "Join"},
		{"Bind Resolve", "Connect INIT Close", "Join"},
		{"ResolveGroup", "Join INIT Close", "Connect"},
		{"ResolveGroup Join", "INIT Close", "Join"},
		{"Resolve Connect", withPeer, "Join"},
		{"Bind Listen request", withPeer, "Join"},
		{"Close", "", ""},
		{"Resolve Connect Close", "", ""},
	} {
		for name, call := range calls {
			f := newFake(t, Config{})
			id := f.open(t, provider.PortSpaceUDP, nil)
			for step := range strings.FieldsSeq(row.past) {
				if step == "request" {
					id = f.request(id)
				} else {
					must(t, calls[step](id))
				}
			}
			want := provider.ErrState
			switch {
			case strings.HasSuffix(row.past, "Close"):
				want = provider.ErrClosed
			case slices.Contains(strings.Fields(row.allowed), name):
				want = nil
			case name == row.invalid:
				want = provider.ErrInvalid
			}
			end := id.End().(*fakeEnd)
			before := end.calls
			if err := call(id); !errors.Is(err, want) {
				t.Errorf("after %q, %s gives %v, and not %v", row.past, name, err, want)
			}
			if want != nil && end.calls != before {
				t.Errorf("after %q, %s reaches the back end", row.past, name)
			}
		}
	}
}

func TestPortSpaces(t *testing.T) {
	f := newFake(t, Config{IWARP: true})
	for _, space := range []provider.PortSpace{provider.PortSpaceUDP, 7} {
		_, err := f.NewCMID(space, nil)
		expect(t, err, errors.ErrUnsupported)
	}
}

func TestEventsKeepTheirOrderAndEndWithAnError(t *testing.T) {
	f := newFake(t, Config{})
	var got []provider.CMEventType
	id := f.open(t, provider.PortSpaceTCP, func(e provider.CMEvent) {
		e.ID.Route() // A handler may call its ID.
		got = append(got, e.Type)
	})
	id.Raise(provider.CMEvent{Type: provider.CMResponse})
	id.Raise(provider.CMEvent{Type: provider.CMDisconnected, Err: provider.ErrDisconnected})
	id.Raise(provider.CMEvent{Type: provider.CMEstablished})
	f.close()
	if !slices.Equal(got, []provider.CMEventType{provider.CMResponse, provider.CMDisconnected}) {
		t.Errorf("the events are %v", got)
	}
}

func TestFailedDeviceTellsEveryIDOnceAndInOrder(t *testing.T) {
	f := newFake(t, Config{})
	var ids, told []*ID
	for range 20 {
		ids = append(ids, f.open(t, provider.PortSpaceTCP, func(e provider.CMEvent) {
			if e.Type != provider.CMFailed || e.Err != provider.ErrNoDevice {
				t.Errorf("the event is %+v", e)
			}
			told = append(told, e.ID.(*ID))
		}))
	}
	f.Lock()
	f.Fail(provider.ErrNoDevice)
	f.Unlock()
	f.Wait()
	expect(t, calls["Bind"](ids[0]), provider.ErrNoDevice)
	must(t, ids[0].Close())
	f.close()
	if !slices.Equal(told, ids) {
		t.Errorf("%d events came for %d IDs, or in another order", len(told), len(ids))
	}
	_, err := f.NewCMID(provider.PortSpaceTCP, nil)
	expect(t, err, provider.ErrClosed)
}

func TestClosedListenerClosesTheRequestsOnTheirWay(t *testing.T) {
	f := newFake(t, Config{})
	proceed := make(chan struct{})
	f.open(t, provider.PortSpaceTCP, func(provider.CMEvent) { <-proceed }).Raise(provider.CMEvent{Err: provider.ErrRefused})
	listener := f.open(t, provider.PortSpaceTCP, func(e provider.CMEvent) { t.Errorf("a closed ID got %+v", e) })
	must(t, errors.Join(calls["Bind"](listener), listener.Listen(1)))
	request := f.request(listener)
	must(t, listener.Close())
	close(proceed)
	f.Wait()
	expect(t, request.Close(), provider.ErrClosed)
	f.expectPorts(t, "")
}

func TestCallsWhileTheBackEndWaits(t *testing.T) {
	f := newFake(t, Config{})
	id := f.open(t, provider.PortSpaceTCP, nil)
	f.pause = func() {
		expect(t, calls["Resolve"](id), provider.ErrState)
		expect(t, calls["Connect"](id), provider.ErrState)
		must(t, id.Close())
	}
	calls["Resolve"](id)
	expect(t, calls["Connect"](id), provider.ErrClosed)

	id = f.open(t, provider.PortSpaceTCP, nil)
	must(t, calls["Bind"](id))
	f.pause = func() {
		expect(t, id.Close(), provider.ErrClosed)
		f.close()
		f.expectPorts(t, "") // The device has not overlooked the ID that is closing.
	}
	must(t, id.Close())
}

func TestCloseRaces(t *testing.T) {
	for range 200 {
		f := newFake(t, Config{})
		id := f.open(t, provider.PortSpaceTCP, func(e provider.CMEvent) {
			if e.Type == provider.CMRequest {
				e.ID.Close()
			}
		})
		var closed atomic.Int32
		var running sync.WaitGroup
		running.Go(func() {
			id.Bind(at("[::]:0"))
			id.Listen(1)
			f.request(id)
		})
		for range 2 {
			running.Go(func() {
				if id.Close() == nil {
					closed.Add(1)
				}
			})
		}
		running.Go(f.AddressesChanged)
		running.Go(f.close)
		running.Wait()
		if closed.Load() > 1 || f.ids.Len() > 0 {
			t.Fatalf("Close has succeeded %d times, and %d IDs are left", closed.Load(), f.ids.Len())
		}
		f.expectPorts(t, "")
	}
}
