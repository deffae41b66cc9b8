package verbs

import "github.com/weft/weft/internal/provider"

// PD is a protection domain (ibv_pd). A QP can use only the regions of its own PD,
// and so can its peer.
type PD struct {
	dev  *Device
	impl provider.PD
	lease
}

// AllocPD makes a protection domain (ibv_alloc_pd).
func (d *Device) AllocPD() (*PD, error) {
	if !d.made() {
		return nil, errNoHandle
	}
	impl, err := d.impl.AllocPD()
	if err != nil {
		return nil, wrap("allocate PD", err)
	}
	d.count(1)
	return &PD{dev: d, impl: impl}, nil
}

func (pd *PD) made() bool { return pd != nil && pd.impl != nil }

// Device returns the PD's device.
func (pd *PD) Device() *Device {
	if !pd.made() {
		return nil
	}
	return pd.dev
}

// Close releases the PD (ibv_dealloc_pd). It gives [ErrBusy] while the PD has
// regions, windows, QPs, SRQs or address handles.
func (pd *PD) Close() error {
	if !pd.made() {
		return errNoHandle
	}
	if err := pd.impl.Close(); err != nil {
		return wrap("close PD", err)
	}
	pd.dev.count(-1)
	return nil
}
