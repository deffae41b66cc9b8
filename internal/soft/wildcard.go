package soft

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// A Wildcard holds a port on all of the host's addresses with a few sockets and no device. When a
// peer comes to an address, it has its user open that address's device, and hands the peer to an
// ID there, its agent. Requests are the agents' events.

// WildcardConfig describes a Wildcard. Its functions run under the Wildcard's lock.
type WildcardConfig struct {
	Transport provider.Transport
	Space     provider.PortSpace
	Local     netip.AddrPort // 0.0.0.0 or ::, and a port that may be 0
	Only6     bool           // :: does not stand for IPv4 addresses
	Options   provider.Options
	// DeviceOf names the software device that is to serve an address.
	DeviceOf func(netip.Addr) (string, error)
	// NewID makes an ID on that device, which stays open until release.
	NewID func(device string) (id provider.CMID, release func(), err error)
}

// Wildcard is a listener on every software device of a transport, present and future.
type Wildcard struct {
	config  WildcardConfig
	poller  *sys.Poller
	stopped chan struct{}

	mu      sync.Mutex
	port    uint16
	backlog int // 0 until it listens
	doors   doors
	sockets map[sys.FD]struct{} // those that the poller watches, which close with the Wildcard
	agents  map[string]agent    // by device
	closed  bool
}

// doors are the sockets at which one transport's peers arrive. Their methods run under the lock.
type doors interface {
	// bind holds a port, or with 0 a free one, on one family of addresses.
	bind(local netip.AddrPort) (uint16, error)
	listen() error
	wireErr() error
	// close closes the sockets that the Wildcard does not watch.
	close()
}

type agent struct {
	provider.CMID
	addresses *addresses // its device's
	release   func()
}

// BindWildcard claims a port.
func BindWildcard(config WildcardConfig) (*Wildcard, error) {
	if !sys.Supported {
		return nil, ErrSystem
	}
	poller, err := sys.NewPoller()
	if err != nil {
		return nil, err
	}
	w := &Wildcard{config: config, poller: poller, stopped: make(chan struct{}), sockets: map[sys.FD]struct{}{}, agents: map[string]agent{}}
	for try := 1; ; try++ {
		err = w.bind()
		if err == nil {
			go w.run()
			return w, nil
		}
		w.unbind()
		if config.Local.Port() != 0 || !errors.Is(err, syscall.EADDRINUSE) || try == claimTries {
			poller.Close()
			return nil, err
		}
	}
}

func (w *Wildcard) bind() (err error) {
	if w.config.Transport == provider.TransportIWARP {
		w.doors = &streamDoors{w: w, sign: sys.NoFD}
	} else {
		w.doors = newPacketDoors(w)
	}
	w.port = w.config.Local.Port()
	for _, family := range w.families() {
		if w.port, err = w.doors.bind(netip.AddrPortFrom(family, w.port)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Wildcard) unbind() {
	for socket := range w.sockets {
		w.drop(socket)
	}
	w.doors.close()
}

// families returns the unspecified address of each.
func (w *Wildcard) families() []netip.Addr {
	local := w.config.Local.Addr()
	if local.Is4() || w.config.Only6 {
		return []netip.Addr{local}
	}
	return []netip.Addr{netip.IPv4Unspecified(), local}
}

// lacksFamily reports whether an error only says that the host has no IPv6, and IPv4 is served.
func (w *Wildcard) lacksFamily(family netip.Addr, err error) bool {
	return family.Is6() && !w.config.Only6 && (errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EADDRNOTAVAIL))
}

// Transport returns that of its devices.
func (w *Wildcard) Transport() provider.Transport { return w.config.Transport }

// Addr returns the address and the port.
func (w *Wildcard) Addr() netip.AddrPort { return netip.AddrPortFrom(w.config.Local.Addr(), w.port) }

// Listen is provider.CMID's. The backlog is each device's.
func (w *Wildcard) Listen(backlog int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.backlog != 0 {
		return errUnbound
	}
	if err := checkBacklog(backlog); err != nil {
		return err
	}
	w.backlog = backlog
	return w.doors.listen()
}

// WireErr is provider.CMID's.
func (w *Wildcard) WireErr() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return provider.ErrClosed
	}
	errs := []error{w.doors.wireErr()}
	for _, a := range w.agents {
		errs = append(errs, a.WireErr())
	}
	return errors.Join(errs...)
}

// Close frees the port. It is called once.
func (w *Wildcard) Close() {
	w.mu.Lock()
	w.closed = true
	w.unbind()
	for name := range w.agents {
		w.dismiss(name)
	}
	w.mu.Unlock()
	w.poller.Wake()
	<-w.stopped
	w.poller.Close()
}

func (w *Wildcard) run() {
	defer close(w.stopped)
	for w.whileOpen(func() {}) {
		w.poller.Wait(time.Time{})
	}
}

// whileOpen runs a step under the lock, and reports whether the Wildcard is open.
func (w *Wildcard) whileOpen(step func()) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		step()
	}
	return !w.closed
}

// watch takes over a socket, and has serve called under the lock while it is readable.
func (w *Wildcard) watch(socket sys.FD, serve func()) error {
	err := w.poller.Add(socket, func() { w.whileOpen(serve) })
	if err != nil {
		socket.Close()
		return err
	}
	w.sockets[socket] = struct{}{}
	return nil
}

// forget undoes watch.
func (w *Wildcard) forget(socket sys.FD) {
	w.poller.Remove(socket)
	delete(w.sockets, socket)
}

func (w *Wildcard) drop(socket sys.FD) {
	w.forget(socket)
	socket.Close()
}

// rest ignores for a while a listening socket that cannot be served.
func (w *Wildcard) rest(socket sys.FD) {
	w.poller.Mute(socket, true)
	time.AfterFunc(acceptPause, func() { w.whileOpen(func() { w.poller.Mute(socket, false) }) })
}

// agentAt returns the ID that serves an address.
func (w *Wildcard) agentAt(local netip.Addr) (provider.CMID, error) {
	for _, a := range w.agents {
		if a.addresses.owns(local) {
			return a.CMID, nil
		}
	}
	name, err := w.config.DeviceOf(local)
	if err != nil {
		return nil, err
	}
	w.dismissIdle()
	if _, ok := w.agents[name]; !ok {
		id, release, err := w.config.NewID(name)
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", name, err)
		}
		w.agents[name] = agent{id, addressesOf(id), release}
	}
	a := w.agents[name]
	if !a.addresses.owns(local) {
		a.addresses.refresh() // the address may be newer than its notice
	}
	if !a.addresses.owns(local) {
		return nil, provider.Errorf(syscall.EADDRNOTAVAIL, "%v is not an address of %s", local, name)
	}
	return a.CMID, nil
}

func addressesOf(id provider.CMID) *addresses {
	if id, ok := id.(*streamID); ok {
		return &id.m.dev.addresses
	}
	return &id.(*cmID).m.dev.addresses
}

// dismissIdle gives up the devices that have no address left, as when their interfaces have gone.
func (w *Wildcard) dismissIdle() {
	for name, a := range w.agents {
		if a.addresses.none() {
			w.dismiss(name)
		}
	}
}

func (w *Wildcard) dismiss(name string) {
	w.agents[name].Close()
	w.agents[name].release()
	delete(w.agents, name)
}
