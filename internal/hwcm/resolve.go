package hwcm

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// peerPatience bounds the search for a peer, and the wait for its farewell.
const peerPatience = 10 * time.Second

// await runs a call under the lock, and waits for the event that answers it.
func (id *cmID) await(ctx context.Context, call func() error) error {
	result := make(chan error, 1)
	err := id.do(func() error {
		err := call()
		if err == nil {
			id.result = result
		}
		return err
	})
	if err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Resolve implements provider.CMID. It leaves the path to Connect, since that depends
// on the traffic class and the timeout.
func (id *cmID) Resolve(ctx context.Context, remote netip.AddrPort) error {
	return id.await(ctx, func() error {
		if id.phase != phaseIdle {
			return provider.Errorf(provider.ErrState, "the ID is in use: make another")
		}
		dest, err := id.dev.destination(remote.Addr())
		if err == nil {
			err = id.bindTowards(dest)
		}
		if err != nil {
			return err
		}
		id.route.Remote = netip.AddrPortFrom(dest, remote.Port())
		errno := ibv.ResolveAddr.Do(id.ptr, 0, uintptr(unsafe.Pointer(sockaddr(id.route.Remote))), uintptr(peerPatience.Milliseconds()))
		if errno == 0 {
			id.enter(phaseResolving)
		}
		return ibv.Failed("rdma_resolve_addr", errno)
	})
}

// destination gives the device's own address for those that mean this host.
func (d *Manager) destination(addr netip.Addr) (netip.Addr, error) {
	active := func(p provider.PortInfo) bool { return p.Active }
	if !slices.ContainsFunc(d.device.Description().Ports, active) {
		d.device.Refresh()
	}
	if !slices.ContainsFunc(d.device.Description().Ports, active) {
		return addr, provider.Errorf(provider.ErrUnreachable, "no port of %s is up: see `rdma link`", d.name)
	}
	if addr = d.zoned(addr); !addr.IsUnspecified() && !addr.IsLoopback() {
		return addr, nil
	}
	own := d.covered(netip.IPv4Unspecified())
	if len(own) == 0 && addr.Is6() {
		own = d.covered(netip.IPv6Unspecified())
	}
	if len(own) == 0 {
		return addr, provider.Errorf(provider.ErrUnreachable, "%s has no address for %v to stand for", d.name, addr)
	}
	return own[0], nil
}

// bindTowards leaves the ID bound to one address.
func (id *cmID) bindTowards(dest netip.Addr) error {
	if bound := id.route.Local.Addr(); id.ptr != 0 {
		if bound.Is4() != dest.Is4() {
			return provider.Errorf(provider.ErrUnreachable, "%v cannot reach %v: choose a local address of the same IP version", bound, dest)
		}
		return nil
	}
	source, err := id.dev.source(dest)
	if err != nil {
		return err
	}
	id.uncover(nil)
	id.covers = nil
	return id.bindOne(netip.AddrPortFrom(source, id.route.Local.Port()))
}

func (id *cmID) resolved() {
	if err := id.dev.checkDevice(id.ptr); err != nil {
		id.fail(err)
		return
	}
	id.readRoute()
	id.enter(phaseResolved)
	id.answer(nil)
}

// Join implements provider.CMID.
func (id *cmID) Join(ctx context.Context) (to provider.CMDestination, err error) {
	err = id.await(ctx, func() error {
		if !id.datagrams() || id.phase != phaseResolved || !id.route.Remote.Addr().IsMulticast() {
			return provider.Invalidf("only an ID of the UDP port space that has resolved a group can join it")
		}
		errno := ibv.JoinMulticast.Do(id.ptr, uintptr(unsafe.Pointer(sockaddr(id.route.Remote))), 0)
		if id.joined = errno == 0; id.joined {
			id.enter(phaseJoining)
		}
		return ibv.Failed("rdma_join_multicast", errno)
	})
	if err == nil {
		err = id.do(func() error {
			to = id.group
			return nil
		})
	}
	return to, err
}

// admitted records the group's LID, which attaching a QP needs.
func (id *cmID) admitted(e *cmEvent) {
	d := id.dev
	id.group = id.destinationOf(e)
	d.members[id.group.Route.Dest]++
	d.device.SetGroupLID(id.group.Route.Dest, id.group.Route.LID)
	id.enter(phaseJoined)
	id.answer(nil)
}

func (id *cmID) leave() {
	d, group := id.dev, id.group.Route.Dest
	ibv.LeaveMulticast.Do(id.ptr, uintptr(unsafe.Pointer(sockaddr(id.route.Remote))))
	id.joined = false
	if d.members[group]--; d.members[group] <= 0 {
		delete(d.members, group)
		d.device.SetGroupLID(group, 0)
	}
}

func (id *cmID) destinationOf(e *cmEvent) provider.CMDestination {
	route := id.dev.device.Route(&e.Route)
	route.Port, route.GIDIndex = id.route.Port, id.route.GIDIndex
	return provider.CMDestination{Route: route, QPN: provider.QPN(e.QPN), QKey: cmp.Or(provider.QKey(e.QKey), provider.CMQKey)}
}
