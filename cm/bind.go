package cm

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/devices"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/soft"
	"github.com/weft/weft/internal/softcm"
	"github.com/weft/weft/verbs"
)

// bind listens on the devices that the address covers.
func (l *Listener) bind() error {
	device, err := l.config.deviceAt(l.addr.Addr())
	if err != nil {
		return err
	} else if device != nil {
		return l.bindOn(device)
	}
	list, err := devices.List(false)
	if err != nil {
		return err
	}
	ch := l.config.choice()
	served, err := l.bindKernel(ch, list)
	switch {
	case err != nil:
		return err
	case ch.Software() == provider.TransportIB && len(l.ids) == 0:
		return l.bindNamed(string(ch.Transport)) // Opening the default device says what is wrong.
	case ch.Software() == provider.TransportIB:
		return nil
	case ch.Software() == provider.TransportIWARP && len(served) > 0:
		return l.bindEach(ch, list, served) // TCP's wildcard would clash with the kernel's ports.
	}
	return l.bindWildcard(ch, served)
}

// bindKernel listens on the kernel devices, and returns the interfaces on which they leave the
// software devices nothing to do.
func (l *Listener) bindKernel(ch devices.Choice, list []provider.DeviceInfo) (served []string, _ error) {
	for _, d := range list {
		if !d.Kernel || !ch.Suits(d) {
			continue
		}
		if err := l.bindNamed(d.Name); errors.Is(err, syscall.EADDRINUSE) {
			return nil, err
		} else if err != nil {
			l.missed = append(l.missed, fmt.Errorf("%s is not served: %w", d.Name, err))
		} else if d.Transport == ch.Software() {
			for _, p := range d.Ports {
				served = append(served, p.Interfaces...)
			}
		}
	}
	return served, nil
}

// wanted reports whether a software device is to be listened on. Dial never takes a kernel
// device to a loopback address.
func wanted(d provider.DeviceInfo, ch devices.Choice, served []string) bool {
	if d.Kernel || !ch.Suits(d) {
		return false
	}
	return !slices.Contains(served, d.Interface) || devices.IsLoopback(d)
}

func (l *Listener) bindEach(ch devices.Choice, list []provider.DeviceInfo, served []string) error {
	for _, d := range list {
		if !wanted(d, ch, served) {
			continue
		}
		if err := l.bindNamed(d.Name); err != nil {
			return err
		}
	}
	return nil
}

// bindWildcard listens on all software devices, and opens each when it is first dialled.
func (l *Listener) bindWildcard(ch devices.Choice, served []string) error {
	options, err := devices.Options()
	if err != nil {
		return err
	}
	l.wildcard, err = softcm.BindWildcard(softcm.WildcardConfig{
		Transport: ch.Software(), Space: l.config.space(), Local: l.addr, Options: options,
		DeviceOf: func(local netip.Addr) (string, error) { return softwareDeviceOf(local, ch, served) },
		NewID: func(name string) (provider.CMID, func(), error) {
			device, err := open(name)
			if err != nil {
				return nil, nil, err
			}
			id, err := l.newID(device)
			return id, func() { release(device) }, err
		},
	})
	if err != nil {
		return err
	}
	l.addr = l.wildcard.Addr()
	return l.wildcard.Listen(cmp.Or(l.config.backlog, defaultBacklog))
}

func softwareDeviceOf(local netip.Addr, ch devices.Choice, served []string) (string, error) {
	list, err := soft.List()
	if err != nil {
		return "", err
	}
	for _, d := range list {
		if wanted(d, ch, served) && devices.HasAddress(d, local) {
			return d.Name, nil
		}
	}
	return "", provider.Errorf(syscall.EADDRNOTAVAIL, "%v was dialled, and no software device serves it: `weft devices` lists their addresses", local)
}

// newID makes an ID whose requests come to the listener. If it fails, it releases the device.
func (l *Listener) newID(device *verbs.Device) (provider.CMID, error) {
	id, err := newID(device, l.config.space(), func(event provider.CMEvent) { l.handle(device, event) })
	if err != nil {
		release(device)
	}
	return id, err
}

func (l *Listener) bindNamed(name string) error {
	device, err := open(name)
	if err != nil {
		return err
	}
	return l.bindOn(device)
}

// bindOn takes over the hold on a device.
func (l *Listener) bindOn(device *verbs.Device) error {
	id, err := l.newID(device)
	if err != nil {
		return err
	}
	err = id.Bind(l.addr)
	if err == nil {
		err = id.Listen(cmp.Or(l.config.backlog, defaultBacklog))
	}
	if err != nil {
		id.Close()
		release(device)
		return err
	}
	l.addr = id.Route().Local
	l.ids, l.devices = append(l.ids, id), append(l.devices, device)
	return nil
}
