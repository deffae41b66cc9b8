package hwcm

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

const (
	// A wildcard draws its free port from the range that Linux uses.
	firstFreePort = 32768
	freePorts     = 61000 - firstFreePort
	portTries     = 16

	maxBacklog   = 1 << 16
	decisionTime = time.Minute
)

// Bind implements provider.CMID.
func (id *cmID) Bind(local netip.AddrPort) error {
	return id.do(func() error {
		addr := id.dev.zoned(local.Addr())
		switch {
		case id.route.Local.IsValid():
			return provider.Errorf(provider.ErrState, "the ID is bound already")
		case addr.IsUnspecified():
			return id.bindAll(addr, local.Port())
		case len(id.dev.covered(addr)) == 0:
			return provider.Errorf(syscall.EADDRNOTAVAIL, "%v is not an address of %s, which has %v", addr, id.dev.name, id.dev.covered(netip.IPv6Unspecified()))
		}
		return id.bindOne(netip.AddrPortFrom(addr, local.Port()))
	})
}

func (id *cmID) bindOne(local netip.AddrPort) (err error) {
	if id.ptr, err = id.claim(local); err == nil {
		id.route.Local = netip.AddrPortFrom(local.Addr(), ibv.At[ibv.CMID](id.ptr).Local.AddrPort().Port())
	}
	return err
}

// claim returns one of librdmacm's IDs, bound on this device.
func (id *cmID) claim(local netip.AddrPort) (ibv.Ptr, error) {
	ptr, err := id.create()
	if err != nil {
		return 0, err
	}
	if errno := ibv.BindAddr.Do(ptr, uintptr(unsafe.Pointer(sockaddr(local)))); errno == syscall.ENODEV {
		err = provider.Errorf(syscall.EADDRNOTAVAIL, "%s cannot use %v yet: bring its interface up", id.dev.name, local.Addr())
	} else if err = ibv.Failed("rdma_bind_addr", errno); err == nil {
		err = id.dev.checkDevice(ptr)
	}
	if err != nil {
		id.dev.destroy(ptr)
		return 0, err
	}
	return ptr, nil
}

// bindAll binds each address by itself. The kernel's own wildcard would take the port,
// and its requests, on every device.
func (id *cmID) bindAll(wildcard netip.Addr, port uint16) error {
	id.covers = map[netip.Addr]ibv.Ptr{}
	for try := 1; ; try++ {
		id.route.Local = netip.AddrPortFrom(wildcard, port)
		if port == 0 {
			id.route.Local = netip.AddrPortFrom(wildcard, uint16(firstFreePort+sys.Random32()%freePorts))
		}
		if id.follow(); !errors.Is(id.missed, syscall.EADDRINUSE) {
			return nil
		}
		id.uncover(nil)
		if port != 0 || try == portTries {
			id.route.Local, id.covers = netip.AddrPort{}, nil
			return id.missed
		}
	}
}

// follow brings a wildcard up to date with the device's addresses.
func (id *cmID) follow() {
	addrs := id.dev.covered(id.route.Local.Addr())
	id.uncover(addrs)
	id.missed = nil
	for _, addr := range addrs {
		if id.covers[addr] != 0 {
			continue
		}
		if err := id.cover(addr); err != nil {
			id.missed = errors.Join(id.missed, fmt.Errorf("port %d of %v: %w", id.route.Local.Port(), addr, err))
		}
	}
}

func (id *cmID) cover(addr netip.Addr) error {
	ptr, err := id.claim(netip.AddrPortFrom(addr, id.route.Local.Port()))
	if errors.Is(err, syscall.EADDRINUSE) { // no matter, if the address is that of another device on the interface
		probe, foreign := id.claim(netip.AddrPortFrom(addr, 0))
		if foreign != nil {
			return foreign
		}
		id.dev.destroy(probe)
	}
	if err != nil {
		return err
	}
	if id.phase == phaseListening {
		if err := id.listen(ptr); err != nil {
			id.dev.destroy(ptr)
			return err
		}
	}
	id.covers[addr] = ptr
	return nil
}

// uncover gives up a wildcard's addresses, but for some.
func (id *cmID) uncover(keep []netip.Addr) {
	for addr, ptr := range id.covers {
		if !slices.Contains(keep, addr) {
			id.dev.destroy(ptr)
			delete(id.covers, addr)
		}
	}
}

// Listen implements provider.CMID.
func (id *cmID) Listen(backlog int) error {
	return id.do(func() error {
		if !id.route.Local.IsValid() || id.phase != phaseIdle {
			return provider.Errorf(provider.ErrState, "only an ID that is bound, and no more, can listen")
		}
		if err := provider.InRange("the backlog", backlog, 1, maxBacklog); err != nil {
			return err
		}
		id.backlog = backlog
		id.enter(phaseListening)
		if id.covers == nil {
			return id.listen(id.ptr)
		}
		for addr, ptr := range id.covers {
			if id.listen(ptr) != nil {
				id.dev.destroy(ptr)
				delete(id.covers, addr)
			}
		}
		if id.follow(); errors.Is(id.missed, syscall.EADDRINUSE) { // iWARP takes its TCP port only now
			return id.missed
		}
		return nil
	})
}

// listen asks for the kernel's longest backlog, since that counts only unread events.
func (id *cmID) listen(ptr ibv.Ptr) error {
	return ibv.Failed("rdma_listen", ibv.Listen.Do(ptr, maxBacklog))
}

// WireErr implements provider.CMID.
func (id *cmID) WireErr() error { return id.do(func() error { return id.missed }) }

func (d *Manager) readNetlink() {
	d.mu.Lock()
	if d.channel != 0 {
		d.netlink.Discard()
	}
	d.mu.Unlock()
	d.device.Refresh() // a new MTU or interface raises no event; if this fails the old description stands
	d.AddressesChanged()
}

// AddressesChanged brings the wildcards up to date.
func (d *Manager) AddressesChanged() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id := range d.ids {
		if id.covers != nil && id.phase != phaseEnded {
			id.follow()
		}
	}
}

// requested makes the ID of a request to a listener.
func (id *cmID) requested(e *cmEvent) {
	m := id.dev
	if id.phase != phaseListening || id.undecided >= id.backlog || id.dev.checkDevice(e.ID) != nil {
		m.destroy(e.ID) // which rejects it
		return
	}
	child := id.dev.newID(id.space, id.handler)
	child.ptr, child.listener, m.owners[e.ID] = e.ID, id, child
	child.offer = ibv.ConnParam{MaxReadsIn: e.MaxReadsIn, MaxReadsOut: e.MaxReadsOut}
	id.undecided++
	child.readRoute()
	child.enter(phaseRequested)
	child.limit(decisionTime, func() { // the kernel does not tell when such a peer gives up
		ibv.Reject.Do(child.ptr, 0, 0)
		child.fail(provider.Errorf(provider.ErrDisconnected, "the request was left undecided for %v, and has been rejected", decisionTime))
	})
	m.notify(id, provider.CMEvent{Type: provider.CMRequest, ID: child, Private: provider.Padded(e.private, id.room().request)})
}
