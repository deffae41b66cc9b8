package hw

import (
	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// NewCMID implements provider.Device.
func (d *device) NewCMID(space provider.PortSpace, handler provider.CMHandler) (provider.CMID, error) {
	return d.cm.NewCMID(space, handler)
}

// cmDevice implements hwcm.Device.
type cmDevice struct{ *device }

func (d cmDevice) Description() *provider.DeviceInfo  { return &d.now.Load().DeviceInfo }
func (d cmDevice) Refresh()                           { d.refresh() }
func (d cmDevice) Route(a *ibv.AHAttr) provider.Route { return d.routeFromC(a) }
func (d cmDevice) Vanish()                            { d.vanish() }

func (d cmDevice) Connected(number provider.QPN, readsOut, readsIn uint8) {
	for _, o := range d.names.all() {
		if o.qp != nil && o.qp.number == number {
			o.qp.connected(readsOut, readsIn)
		}
	}
}

func (d cmDevice) SetGroupLID(group provider.GID, lid provider.LID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if lid == 0 {
		delete(d.groups, group)
	} else {
		d.groups[group] = lid
	}
}
