//go:build dropin_core

package main

import (
	"net/netip"
	"slices"

	"github.com/weft/weft/internal/devices"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/softcm"
)

// servesHost reports whether a wildcard stands for all of the host's interfaces, and not for
// those that WEFT_DEVICE names.
func servesHost(transport provider.Transport) bool {
	return slices.Contains(devices.WantedTransports(), transport) || slices.Contains(devices.Wanted(), devices.All)
}

// bindWildcard opens no device. Its callbacks run without cmState's lock.
func (id *cmID) bindWildcard(transport provider.Transport, local netip.AddrPort) error {
	options, err := devices.Options()
	if err != nil {
		return err
	}
	id.wildcard, err = softcm.BindWildcard(softcm.WildcardConfig{
		Transport: transport, Space: id.space, Local: local, Only6: id.only6, Options: options,
		DeviceOf: func(addr netip.Addr) (string, error) {
			names, err := id.covered(addr)
			if err != nil {
				return "", err
			}
			return names[0], nil
		},
		NewID: func(name string) (provider.CMID, func(), error) {
			device, err := openCMDevice(name)
			if err != nil {
				return nil, nil, err
			}
			agent, err := device.impl.NewCMID(id.space, id.handler(device))
			return agent, func() {}, err
		},
	})
	if err == nil {
		id.stage = cmBound
	}
	return err
}

// leaveWildcard moves an ID that turns out to dial, and its port, to the device of the route.
func (id *cmID) leaveWildcard(name string, remote netip.AddrPort) error {
	transport, local := id.wildcard.Transport(), id.wildcard.Addr()
	id.unbind()
	end, err := id.resolvedEnd(name, local, remote)
	if err == nil {
		id.ends = []cmEnd{end}
	} else if id.bindWildcard(transport, local) != nil {
		id.stage = cmIdle // Somebody has taken the port meanwhile.
	}
	return err
}
