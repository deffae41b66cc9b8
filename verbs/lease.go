package verbs

import "sync/atomic"

// Package cm opens devices, and makes PDs and CQs, on the program's behalf. What the program
// builds on those must outlive the connection, and they must not outlive that.

// lease is the part of a PD or a CQ that lets its last user close it.
type lease struct{ abandoned atomic.Bool }

// count tells the device's opener that a PD or a CQ has been made or closed. Every other
// object needs one of those.
func (d *Device) count(change int) {
	if d.counter != nil {
		d.counter(change)
	}
}

// reap closes the PD if it is abandoned, and nothing uses it.
func (pd *PD) reap() {
	if pd.made() && pd.abandoned.Load() {
		pd.Close()
	}
}

// reap closes the CQ if it is abandoned, and nothing uses it.
func (cq *CQ) reap() {
	if cq.made() && cq.abandoned.Load() {
		cq.Close()
	}
}
