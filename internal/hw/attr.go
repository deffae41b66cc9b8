package hw

import (
	"math/bits"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

func mtuToC(m provider.MTU) ibv.MTU { return ibv.MTU(bits.Len(uint(m / provider.MinMTU))) }

// routeToC checks a route, and returns it with its port. InfiniBand needs no GRH within
// a subnet, but datagrams get one whenever they can, so that receivers find it as on RoCE.
func (d *device) routeToC(r provider.Route, datagrams bool) (ibv.AHAttr, *port, error) {
	now := d.now.Load()
	_, source, err := now.Source(r.Port, r.GIDIndex)
	if err != nil {
		return ibv.AHAttr{}, nil, err
	}
	p := &now.ports[r.Port-1]
	attr := ibv.AHAttr{
		Dest: r.Dest, FlowLabel: r.FlowLabel, GIDIndex: uint8(p.entries[r.GIDIndex].Index), HopLimit: r.HopLimit, TrafficClass: r.TrafficClass,
		LID: uint16(r.LID), ServiceLevel: r.ServiceLevel, PathBits: r.PathBits, Rate: r.Rate, Port: uint8(r.Port),
	}
	hasGID, sameSubnet := r.Dest != provider.GID{}, [8]byte(r.Dest[:]) == [8]byte(source[:])
	switch {
	case p.ethernet:
		err = r.CheckIP(source)
	case r.LID == 0:
		err = provider.Invalidf("%s is InfiniBand, and needs the destination's LID: give that of the peer's Endpoint, or for a group use cm.JoinMulticast", d.name)
	case p.grhRequired && !hasGID:
		err = provider.Invalidf("port %d of %s needs the destination's GID as well as its LID", r.Port, d.name)
	}
	wantsGRH := hasGID && (datagrams || !sameSubnet)
	if p.ethernet || p.grhRequired || wantsGRH {
		attr.IsGlobal = 1
	}
	return attr, p, err
}

// routeFromC translates a route that the kernel has chosen.
func (d *device) routeFromC(a *ibv.AHAttr) provider.Route {
	r := provider.Route{
		Port: int(a.Port), HopLimit: a.HopLimit, TrafficClass: a.TrafficClass, FlowLabel: a.FlowLabel,
		LID: provider.LID(a.LID), ServiceLevel: a.ServiceLevel, PathBits: a.PathBits, Rate: a.Rate,
	}
	if ports := d.now.Load().ports; a.IsGlobal != 0 && r.Port >= 1 && r.Port <= len(ports) {
		r.Dest, r.GIDIndex = a.Dest, ports[r.Port-1].index(int(a.GIDIndex))
	}
	return r
}

// attrToC leaves out the route.
func attrToC(a *provider.QPAttr) ibv.QPAttr {
	attr := ibv.QPAttr{
		State: int32(a.State), MTU: mtuToC(a.MTU), QKey: uint32(a.QKey), RecvPSN: uint32(a.RecvPSN), SendPSN: uint32(a.SendPSN),
		DestQPN: uint32(a.DestQPN), Access: uint32(a.Access), PKeyIndex: a.PKeyIndex, MaxReadsOut: a.MaxReadsOut, MaxReadsIn: a.MaxReadsIn,
		RNRTimer: uint8(a.RNRTimer), Port: uint8(a.Port), Timeout: uint8(a.Timeout), Retries: a.Retries, RNRRetries: a.RNRRetries,
	}
	if a.NotifyDrain {
		attr.NotifyDrain = 1
	}
	return attr
}
