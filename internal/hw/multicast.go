package hw

import (
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// Attach implements provider.QP.
func (q *qp) Attach(group provider.GID) error {
	return q.locked(func() error {
		info := q.dev.now.Load()
		if _, attached := q.groups[group]; attached {
			return nil
		}
		if err := info.CheckGroup(q.typ, group); err != nil {
			return err
		}
		lid := q.dev.groups[group]
		if lid == 0 && info.Transport == provider.TransportIB {
			return provider.Invalidf("on InfiniBand the subnet manager makes groups: join %v with cm.JoinMulticast", group)
		}
		err := ibv.Failed("ibv_attach_mcast", ibv.AttachMcast.Do(q.ptr, uintptr(unsafe.Pointer(&group)), uintptr(lid)))
		if err == nil {
			q.groups[group] = lid
		}
		return err
	})
}

// Detach implements provider.QP.
func (q *qp) Detach(group provider.GID) error {
	return q.locked(func() error {
		if err := q.dev.now.Load().CheckGroup(q.typ, group); err != nil {
			return err
		}
		if _, attached := q.groups[group]; !attached {
			return provider.NotAttached(group)
		}
		return q.detach(group)
	})
}

func (q *qp) detach(group provider.GID) error {
	lid := q.groups[group]
	delete(q.groups, group)
	return ibv.Failed("ibv_detach_mcast", ibv.DetachMcast.Do(q.ptr, uintptr(unsafe.Pointer(&group)), uintptr(lid)))
}
