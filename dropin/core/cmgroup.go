//go:build dropin_core

package main

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"context"
	"net/netip"
	"syscall"
)

// cmGroup is an ID's membership of a multicast group. librdmacm attaches the QP.
type cmGroup struct {
	id       *cmID
	uid      C.__u64
	reported C.__u32
}

func (c *cmCall) join(cmd *C.struct_rdma_ucm_join_ip_mcast) error {
	address, err := needSockaddr(&cmd.addr)
	if err != nil {
		return err
	}
	id, err := c.id(cmd.id)
	if err != nil {
		return err
	}
	unused := id.stage == cmBound || id.stage == cmAddressResolved
	if !id.datagram() || !id.placed() || !unused {
		return syscall.EINVAL
	}
	// An end has one group, and an ID may have many.
	own := id.ends[0]
	end, err := id.resolvedEnd(own.device.Name, netip.AddrPortFrom(own.Route().Local.Addr(), 0), address)
	if err != nil {
		return err
	}
	defer end.Close()
	destination, err := end.Join(context.Background())
	if err != nil {
		return err
	}
	destination.Route.TrafficClass = id.trafficClass
	handle := newCMHandle()
	if err := respond(c, cmd.response, &C.struct_rdma_ucm_create_id_resp{id: handle}, 0); err != nil {
		return err
	}
	cmState.groups[handle] = &cmGroup{id: id, uid: cmd.uid}
	id.post(&cmEvent{kind: eventJoined, destination: destination, group: cmState.groups[handle]})
	return nil
}

func (c *cmCall) leave(cmd *C.struct_rdma_ucm_destroy_id) error {
	group := cmState.groups[cmd.id]
	if group == nil {
		return syscall.ENOENT
	}
	if group.id.channel != c.channel {
		return syscall.EINVAL
	}
	if err := respond(c, cmd.response, &C.struct_rdma_ucm_destroy_id_resp{events_reported: group.reported}, 0); err != nil {
		return err
	}
	c.channel.remove(func(e *cmEvent) bool { return e.group == group })
	delete(cmState.groups, cmd.id)
	return nil
}
