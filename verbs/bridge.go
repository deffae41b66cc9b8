package verbs

import (
	"github.com/weft/weft/internal/bridge"
	"github.com/weft/weft/internal/provider"
)

func init() {
	bridge.NewDevice = func(impl provider.Device) bridge.Handle { return newDevice(impl) }
	bridge.Device = func(h bridge.Handle) provider.Device {
		if d, _ := h.(*Device); d.made() {
			return d.impl
		}
		return nil
	}
	bridge.CountObjects = func(h bridge.Handle, count func(int)) { h.(*Device).counter = count }
	bridge.Abandon = func(h bridge.Handle) {
		switch object := h.(type) {
		case *PD:
			object.abandoned.Store(true)
		case *CQ:
			object.abandoned.Store(true)
		}
	}
	bridge.QP = func(h bridge.Handle) provider.QP {
		if qp, _ := h.(*QP); qp.made() {
			return qp.impl
		}
		return nil
	}
}
