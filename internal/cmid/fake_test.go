package cmid

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/provider"
)

const farPeer = "192.0.2.9:7"

// fake is a back end whose ports are a map.
type fake struct {
	sync.Mutex
	*Manager
	addrs    []netip.Addr
	held     map[netip.AddrPort]bool // A port that is served is true.
	claimErr map[netip.Addr]error
	serveErr map[netip.Addr]error
	nextPort uint16 // Claim chooses this one, and then counts up.
	// pause, if set, is called without the lock in Resolve and Close.
	pause func()
}

func addrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func at(text string) netip.AddrPort { return netip.MustParseAddrPort(text) }

func newFake(t *testing.T, config Config) *fake {
	f := &fake{
		addrs: addrs("192.0.2.1", "192.0.2.2", "fd00::1"), nextPort: 1000,
		held: map[netip.AddrPort]bool{}, claimErr: map[netip.Addr]error{}, serveErr: map[netip.Addr]error{},
	}
	config.Name, config.Random = "fake0", func() uint32 { return 5 }
	f.Manager = NewManager(f, config)
	t.Cleanup(f.close)
	return f
}

func (f *fake) close() {
	f.Lock()
	f.Manager.Close()
	f.Unlock()
	f.Wait()
}

func (f *fake) open(t *testing.T, space provider.PortSpace, handler provider.CMHandler) *ID {
	t.Helper()
	if handler == nil {
		handler = func(provider.CMEvent) {}
	}
	id, err := f.NewCMID(space, handler)
	must(t, err)
	return id.(*ID)
}

// request raises one at a listener, and returns its ID, or nil if the listener is closed.
func (f *fake) request(listener *ID) (id *ID) {
	listener.Do(func() error {
		end := &fakeEnd{f: f}
		id = listener.NewRequest(end, provider.CMRoute{Local: listener.Path.Local, Remote: at(farPeer)})
		listener.Raise(provider.CMEvent{Type: provider.CMRequest, ID: id})
		return nil
	})
	return id
}

// expectPorts compares the ports that are held. One that is served has a star.
func (f *fake) expectPorts(t *testing.T, want string) {
	t.Helper()
	f.Lock()
	defer f.Unlock()
	var got []string
	for _, port := range slices.SortedFunc(maps.Keys(f.held), netip.AddrPort.Compare) {
		got = append(got, port.String()+map[bool]string{true: "*"}[f.held[port]])
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the ports are %q, and not %q", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	expect(t, err, nil)
}

func expect(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, and not %v", err, want)
	}
}

func (f *fake) NewEnd(*ID) (End, error)                         { return &fakeEnd{f: f}, nil }
func (f *fake) Addresses() []netip.Addr                         { return slices.Clone(f.addrs) }
func (f *fake) Refresh()                                        {}
func (f *fake) Zoned(addr netip.Addr) netip.Addr                { return Zoned(addr, "eth0") }
func (f *fake) Destination(addr netip.Addr) (netip.Addr, error) { return addr, nil }
func (f *fake) Source(netip.Addr) (netip.Addr, error)           { return f.addrs[0], nil }

type fakeEnd struct {
	f      *fake
	calls  int // It counts the calls that do nothing else.
	closed bool
}

func (e *fakeEnd) count() error {
	if e.closed {
		panic("a call follows Close")
	}
	e.calls++
	return nil
}

func (e *fakeEnd) wait() {
	if pause := e.f.pause; pause != nil {
		e.f.pause = nil
		e.f.Unlock()
		defer e.f.Lock()
		pause()
	}
}

func (e *fakeEnd) Claim(local netip.AddrPort) (uint16, error) {
	f := e.f
	if local.Port() == 0 {
		local = netip.AddrPortFrom(local.Addr(), f.nextPort)
		f.nextPort++
	}
	if _, taken := f.held[local]; taken {
		return 0, syscall.EADDRINUSE
	}
	if err := f.claimErr[local.Addr()]; err != nil {
		return 0, err
	}
	f.held[local] = false
	return local.Port(), e.count()
}

func (e *fakeEnd) Serve(local netip.AddrPort) error {
	err := e.f.serveErr[local.Addr()]
	e.f.held[local] = err == nil
	return err
}

func (e *fakeEnd) Release(local netip.AddrPort) {
	if _, ok := e.f.held[local]; !ok {
		panic("a claim is released twice")
	}
	delete(e.f.held, local)
}

func (e *fakeEnd) Resolve(context.Context) error {
	e.count()
	e.wait()
	return nil
}

func (e *fakeEnd) Close() {
	e.closed = true
	e.wait()
}

func (e *fakeEnd) Listen(int)                      { e.count() }
func (e *fakeEnd) KeepAlive()                      { e.count() }
func (e *fakeEnd) Connect(provider.CMParams) error { return e.count() }
func (e *fakeEnd) Accept(provider.CMParams) error  { return e.count() }
func (e *fakeEnd) Reject([]byte) error             { return e.count() }
func (e *fakeEnd) Establish() error                { return e.count() }
func (e *fakeEnd) Disconnect() error               { return e.count() }

func (e *fakeEnd) Join(context.Context) (provider.CMDestination, error) {
	return provider.CMDestination{}, e.count()
}

func (e *fakeEnd) QPAttr(provider.State) (provider.QPAttr, provider.AttrMask, error) {
	return provider.QPAttr{}, 0, e.count()
}
