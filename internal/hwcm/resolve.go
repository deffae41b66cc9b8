package hwcm

import (
	"cmp"
	"context"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// peerPatience bounds the search for a peer, and the wait for its farewell.
const peerPatience = 10 * time.Second

// Resolve leaves the path to Connect, since that depends on the traffic class and the timeout.
func (e *end) Resolve(ctx context.Context) error {
	path := e.id.Path
	e.ptr = e.claims[path.Local]
	delete(e.claims, path.Local)
	errno := ibv.ResolveAddr.Do(e.ptr, 0, uintptr(unsafe.Pointer(sockaddr(path.Remote))), uintptr(peerPatience.Milliseconds()))
	return e.await(ctx, "rdma_resolve_addr", errno)
}

func (e *end) resolved() {
	if err := e.m.checkDevice(e.ptr); err != nil {
		e.fail(err)
		return
	}
	e.id.Path = e.m.readRoute(e.ptr, e.id.Path.Local.Addr().Zone())
	e.answer(nil)
}

func (e *end) Join(ctx context.Context) (provider.CMDestination, error) {
	errno := ibv.JoinMulticast.Do(e.ptr, uintptr(unsafe.Pointer(sockaddr(e.id.Path.Remote))), 0)
	e.joined = errno == 0
	err := e.await(ctx, "rdma_join_multicast", errno)
	return e.group, err
}

// admitted records the group's LID, which attaching a QP needs.
func (e *end) admitted(ev *event) {
	m := e.m
	e.group = e.destinationOf(ev)
	m.members[e.group.Route.Dest]++
	m.device.SetGroupLID(e.group.Route.Dest, e.group.Route.LID)
	e.answer(nil)
}

func (e *end) leave() {
	m, group := e.m, e.group.Route.Dest
	ibv.LeaveMulticast.Do(e.ptr, uintptr(unsafe.Pointer(sockaddr(e.id.Path.Remote))))
	e.joined = false
	m.members[group]--
	if m.members[group] <= 0 {
		delete(m.members, group)
		m.device.SetGroupLID(group, 0)
	}
}

func (e *end) destinationOf(ev *event) provider.CMDestination {
	route := e.m.device.Route(&ev.Route)
	route.Port, route.GIDIndex = e.id.Path.Port, e.id.Path.GIDIndex
	return provider.CMDestination{Route: route, QPN: provider.QPN(ev.QPN), QKey: cmp.Or(provider.QKey(ev.QKey), provider.CMQKey)}
}
