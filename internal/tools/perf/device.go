package perf

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/weft/weft/verbs"
)

// fitDevice checks the options against the device, and derives what depends on it.
func (e *end) fitDevice() error {
	info, err := e.dev.Info()
	if err != nil {
		return err
	}
	o := e.opts
	if err := o.checkDevice(info); err != nil {
		return err
	}
	e.device, e.mtu = info.Name, info.Ports[o.DevicePort-1].MTU
	if o.MTU != Auto {
		e.mtu = min(e.mtu, verbs.MTU(o.MTU))
	}
	if _, err := o.sizes(e.mtu); err != nil {
		return err
	}
	e.tuning, err = tune(o, e.role, info)
	return err
}

func (o *Options) checkPort(d verbs.DeviceInfo) error {
	if o.DevicePort > len(d.Ports) {
		return fmt.Errorf("-i is %d, and %s has no such port: weft devices lists them", o.DevicePort, d.Name)
	}
	if !d.Ports[o.DevicePort-1].Active {
		return fmt.Errorf("port %d of %s is down: bring it up, or choose another with -i or -d", o.DevicePort, d.Name)
	}
	return nil
}

// checkDevice finds what the options ask for, and the device lacks.
func (o *Options) checkDevice(d verbs.DeviceInfo) error {
	if err := o.checkPort(d); err != nil {
		return err
	}
	port := d.Ports[o.DevicePort-1]
	switch {
	case o.GIDIndex >= len(port.GIDs) || port.GIDs[o.GIDIndex] == verbs.GID{}:
		return fmt.Errorf("-x is %d, and %s has no such GID: weft devices lists them", o.GIDIndex, d.Name)
	case o.Test.Verb == Atomic && !d.Features.Has(verbs.FeatureAtomics):
		return fmt.Errorf("%s (%s) has no atomics: run another test, or choose another device with -d", d.Name, d.Transport)
	case o.Timestamps && !d.Features.Has(verbs.FeatureTimestamps):
		return fmt.Errorf("%s does not stamp its completions: drop --timestamps, or choose another device with -d", d.Name)
	case o.Multicast && d.Transport == verbs.TransportIB:
		return fmt.Errorf("-g joins IP groups, and %s is InfiniBand: drop -g", d.Name)
	case o.Multicast && !d.Features.Has(verbs.FeatureMulticast):
		return fmt.Errorf("%s (%s) has no multicast: drop -g, or choose another device with -d", d.Name, d.Transport)
	case o.Connection == verbs.UC && !d.Features.Has(verbs.FeatureUC), o.Connection == verbs.UD && !d.Features.Has(verbs.FeatureUD):
		return fmt.Errorf("%s (%s) has no %v: use -c RC, or choose another device with -d", d.Name, d.Transport, o.Connection)
	case d.Transport == verbs.TransportIWARP && !o.CM:
		return fmt.Errorf("%s is iWARP, whose QPs only the connection manager connects: give both ends -R", d.Name)
	}
	return o.checkGroupFamily(port.GIDs[o.GIDIndex])
}

// followQP sets -i and -x to what the connection manager chose for a QP.
func (o *Options) followQP(d verbs.DeviceInfo, own verbs.Endpoint) error {
	for _, port := range d.Ports {
		if i := slices.Index(port.GIDs, own.GID); i >= 0 {
			o.DevicePort, o.GIDIndex = port.Number, i
			return nil
		}
	}
	return fmt.Errorf("%s has just lost the address %v: run the test again", d.Name, own.GID)
}

// ownAddress returns an address at which the connection manager finds the device.
func ownAddress(dev *verbs.Device) (netip.Addr, error) {
	d, err := dev.Info()
	if err != nil {
		return netip.Addr{}, err
	}
	var best netip.Addr
	if in, err := net.InterfaceByName(d.Interface); err == nil {
		addrs, _ := in.Addrs() // a failure is reported as their absence
		for _, a := range addrs {
			if prefix, _ := netip.ParsePrefix(a.String()); !prefix.Addr().IsLinkLocalUnicast() {
				best = cmp.Or(best, prefix.Addr())
			}
		}
	}
	if !best.IsValid() {
		return best, fmt.Errorf("-R needs an IP address on %s that is not link-local: give its interface one", d.Name)
	}
	return best, nil
}
