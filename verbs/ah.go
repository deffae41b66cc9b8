package verbs

import (
	"cmp"

	"github.com/weft/weft/internal/devices"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/ib"
)

// AH is an address handle (ibv_ah): the destination of UD sends.
type AH struct {
	pd   *PD
	impl provider.AH
}

// AHConfig describes an address handle (ibv_ah_attr).
type AHConfig struct {
	_            struct{}
	GID          GID   // the destination
	Port         int   // default: the first that is active
	GIDIndex     int   // of the source address; by default the route to GID decides
	HopLimit     uint8 // default 64
	TrafficClass uint8
	LID          LID   // the destination's, on InfiniBand
	ServiceLevel uint8 // InfiniBand only
}

const defaultHopLimit = 64

// CreateAH makes an address handle (ibv_create_ah).
func (pd *PD) CreateAH(config AHConfig) (*AH, error) {
	if !pd.made() {
		return nil, errNoHandle
	}
	info, err := pd.dev.impl.Info()
	port := cmp.Or(config.Port, info.DefaultPort())
	if err == nil && config.GIDIndex == 0 {
		_, config.GIDIndex, _ = devices.RouteTo(&info, port, provider.GID(config.GID)) // or the provider says why not
	}
	impl, err := pd.impl.CreateAH(provider.Route{
		Port:         port,
		GIDIndex:     config.GIDIndex,
		Dest:         provider.GID(config.GID),
		HopLimit:     cmp.Or(config.HopLimit, defaultHopLimit),
		TrafficClass: config.TrafficClass,
		LID:          provider.LID(config.LID),
		ServiceLevel: config.ServiceLevel,
	})
	if err != nil {
		return nil, wrap("create address handle", err)
	}
	return &AH{pd, impl}, nil
}

// Close releases the handle (ibv_destroy_ah). A kernel device needs it until the sends
// that name it are complete.
func (ah *AH) Close() error {
	if ah == nil || ah.impl == nil {
		return errNoHandle
	}
	defer ah.pd.reap()
	return wrap("close address handle", ah.impl.Close())
}

// GRHSize is the length of the header that precedes each datagram in a UD
// receive. As in RoCEv2, it is the packet's IPv6 header, or 20 zero bytes and its
// IPv4 header.
const GRHSize = ib.GRHSize

// GRH is the header of a received datagram (ibv_grh).
type GRH struct {
	_            struct{}
	Source, Dest GID
	HopLimit     uint8
	TrafficClass uint8
}

// ParseGRH reads the header at the start of a UD receive's buffer. An address
// handle for its Source, and on InfiniBand for WC.SrcLID, reaches the sender (ibv_create_ah_from_wc).
func ParseGRH(buf []byte) (GRH, error) {
	h, err := ib.ParseGRH(buf)
	if err != nil {
		return GRH{}, provider.Invalidf("verbs: %v", err)
	}
	return GRH{Source: h.Source, Dest: h.Dest, HopLimit: h.HopLimit, TrafficClass: h.TrafficClass}, nil
}
