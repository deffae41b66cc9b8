//go:build dropin_core

package main

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/weft/weft/internal/cmid"
	"github.com/weft/weft/internal/provider"
)

// cmBacklog is Linux's largest. A program's own is not used: there it counts the
// requests that have not been read, and here it would count all that are undecided.
const cmBacklog = 1024

// cmDevice is a device that IDs are bound on.
type cmDevice struct {
	provider.DeviceInfo // This is how it was when it was opened.
	impl                provider.Device
}

// cmDevices stay open, as librdmacm's contexts do, so that farewells are repeated.
var cmDevices = struct {
	sync.Mutex
	byName map[string]*cmDevice
}{byName: map[string]*cmDevice{}}

func openCMDevice(name string) (*cmDevice, error) {
	cmDevices.Lock()
	defer cmDevices.Unlock()
	if d := cmDevices.byName[name]; d != nil {
		return d, nil
	}
	held, err := hold(name)
	if err != nil {
		return nil, err
	}
	info, err := held.impl.Info()
	if err != nil {
		held.release()
		return nil, err
	}
	cmDevices.byName[name] = &cmDevice{info, held.impl}
	return cmDevices.byName[name], nil
}

// newEnd makes an end on a device, and binds it if local is set.
func (id *cmID) newEnd(name string, local netip.AddrPort) (end cmEnd, err error) {
	end.device, err = openCMDevice(name)
	if err != nil {
		return end, err
	}
	end.CMID, err = end.device.impl.NewCMID(id.space, id.handler(end.device))
	if err != nil || !local.IsValid() {
		return end, err
	}
	if id.only6 && local.Addr().Is6() {
		end.OnlyIPv6()
	}
	err = end.Bind(local)
	if err != nil {
		end.Close()
	}
	return end, err
}

func (id *cmID) bind(local netip.AddrPort) error {
	if id.stage != cmIdle {
		return syscall.EINVAL
	}
	names, err := id.covered(local.Addr())
	if err != nil {
		return err
	}
	if transport := listed(names[0]).info.Transport; local.Addr().IsUnspecified() && servesHost(transport) {
		return id.bindWildcard(transport, local)
	}
	return cmid.FindPort(local.Port(), cmid.HostTries, func() error { return id.bindAll(names, local) })
}

// bindAll lets the first device choose a port that is 0.
func (id *cmID) bindAll(names []string, local netip.AddrPort) error {
	for _, name := range names {
		end, err := id.newEnd(name, local)
		if err != nil {
			id.unbind()
			return err
		}
		id.ends, local = append(id.ends, end), end.Route().Local
	}
	id.stage = cmBound
	return nil
}

func (c *cmCall) bind(cmd *C.struct_rdma_ucm_bind_ip) error {
	local, err := needSockaddr(&cmd.addr)
	if err != nil {
		return err
	}
	id, err := c.id(cmd.id)
	if err != nil {
		return err
	}
	return id.bind(local)
}

func (c *cmCall) listen(cmd *C.struct_rdma_ucm_listen) error {
	id, err := c.id(cmd.id)
	if err == nil && id.stage == cmIdle {
		err = id.bind(netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
	}
	if err == nil && id.wildcard != nil {
		err = id.wildcard.Listen(cmBacklog)
	}
	if err != nil {
		return err
	}
	for _, end := range id.ends {
		if err := end.Listen(cmBacklog); err != nil {
			return err
		}
	}
	id.stage = cmListening
	return nil
}

// resolveAddress ignores the source of an ID that is bound. An event says whether
// there is a way.
func (c *cmCall) resolveAddress(cmd *C.struct_rdma_ucm_resolve_ip) error {
	local, err := readSockaddr(&cmd.src_addr)
	if err != nil {
		return err
	}
	remote, err := needSockaddr(&cmd.dst_addr)
	if err != nil {
		return err
	}
	id, err := c.id(cmd.id)
	hasSource := local.IsValid() && (local.Port() != 0 || !local.Addr().IsUnspecified())
	if err == nil && id.stage == cmIdle && hasSource {
		err = id.bind(local)
	}
	if err != nil {
		return err
	}
	if id.stage > cmBound {
		return syscall.EINVAL
	}
	if err := id.resolve(remote); err != nil {
		id.post(&cmEvent{kind: eventAddressError, status: -errno(err)})
		return nil
	}
	id.stage = cmAddressResolved
	id.post(&cmEvent{kind: eventAddressResolved})
	return nil
}

// resolve leaves the ID with the one end that reaches remote.
func (id *cmID) resolve(remote netip.AddrPort) error {
	if id.placed() {
		return id.ends[0].Resolve(context.Background(), remote)
	}
	name, err := id.towards(remote.Addr())
	if err != nil {
		return err
	}
	if id.wildcard != nil {
		return id.leaveWildcard(name, remote)
	}
	if id.stage == cmIdle {
		end, err := id.resolvedEnd(name, netip.AddrPort{}, remote)
		if err == nil && end.Route().Local.Port() == 0 { // Programs read it before iWARP would choose it.
			end.Close()
			end, err = id.resolvedEnd(name, end.Route().Local, remote)
		}
		if err == nil {
			id.ends = []cmEnd{end}
		}
		return err
	}
	i := slices.IndexFunc(id.ends, func(e cmEnd) bool { return e.device.Name == name })
	if i < 0 {
		return syscall.ENODEV // It is newer than the binding.
	}
	end := id.ends[i]
	err = end.Resolve(context.Background(), remote)
	if err == nil {
		id.ends = slices.Delete(id.ends, i, i+1)
		id.unbind()
		id.ends = []cmEnd{end}
	}
	return err
}

func (id *cmID) resolvedEnd(name string, local, remote netip.AddrPort) (cmEnd, error) {
	end, err := id.newEnd(name, local)
	if err != nil {
		return end, err
	}
	err = end.Resolve(context.Background(), remote)
	if err != nil {
		end.Close()
	}
	return end, err
}

// resolveRoute has nothing to find out: the address was the route.
func (c *cmCall) resolveRoute(cmd *C.struct_rdma_ucm_resolve_route) error {
	id, err := c.id(cmd.id)
	if err != nil {
		return err
	}
	if id.stage != cmAddressResolved {
		return syscall.EINVAL
	}
	id.stage = cmRouteResolved
	id.post(&cmEvent{kind: eventRouteResolved})
	return nil
}
