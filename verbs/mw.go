package verbs

import (
	"sync/atomic"

	"github.com/weft/weft/internal/provider"
)

// MWType is the type of a window (ibv_mw_type).
type MWType uint8

const (
	// MWType1 serves the peers of all QPs of its PD. It can be bound anew at any time,
	// and a bind of no bytes unbinds it.
	MWType1 = MWType(provider.MWType1)
	// MWType2 serves only the peer of the QP that bound it (type 2B). It must be unbound
	// before its next bind: by [OpLocalInv], by the peer's [OpSendInv], or by closing that QP.
	MWType2 = MWType(provider.MWType2)
)

// MW is a memory window (ibv_mw): a remote key for a part of a region, with rights of its
// own, that requests of the send queue grant and take back.
type MW struct {
	pd    *PD
	impl  provider.MW
	binds atomic.Uint32
}

// AllocMW makes a window that is not bound (ibv_alloc_mw).
func (pd *PD) AllocMW(kind MWType) (*MW, error) {
	if !pd.made() {
		return nil, errNoHandle
	}
	impl, err := pd.impl.AllocMW(provider.MWType(kind))
	if err != nil {
		return nil, wrap("allocate window", err)
	}
	return &MW{pd: pd, impl: impl}, nil
}

func (mw *MW) made() bool { return mw != nil && mw.impl != nil }

// BindWR returns a request, for an RC or UC QP, that binds the window to a range of a
// region with [AccessMWBind] (ibv_bind_mw, IBV_WR_BIND_MW). The request's Remote is what
// the peer needs, and a send that is posted after the request may carry it.
//
// Each call takes the next of the window's 256 keys (ibv_inc_rkey). A bind that
// is not allowed fails with [StatusMWBind].
func (mw *MW) BindWR(to SGE, access Access) SendWR {
	wr := SendWR{Op: OpBindMW}
	validRange := to.Length == 0 || to.MR.made() && to.Offset >= 0
	if !mw.made() || !validRange {
		return wr
	}
	first := RKey(mw.impl.Key())
	wr.Remote.Key, wr.Remote.Length = first&^0xff|(first+RKey(mw.binds.Add(1)))&0xff, to.Length
	wr.bind.access = access.rights()
	if to.Length != 0 {
		wr.bind.addr, wr.bind.region = to.MR.addr+uint64(to.Offset), to.MR.lkey
	}
	if access&AccessZeroBased == 0 {
		wr.Remote.Addr = wr.bind.addr
	}
	return wr
}

// Close unbinds the window, and ends its keys (ibv_dealloc_mw).
func (mw *MW) Close() error {
	if !mw.made() {
		return errNoHandle
	}
	defer mw.pd.reap()
	return wrap("close window", mw.impl.Close())
}

// binding is what a bind needs beyond its Remote.
type binding struct {
	addr   uint64
	region provider.Key
	access provider.Access
}

// putWindow translates what is special to the operations on windows.
func (wr *SendWR) putWindow(slot *provider.SendWR) error {
	switch {
	case slot.Op.IsLocal() && slot.Length > 0:
		return provider.Invalidf("a %v moves no data: leave SGL and Inline empty", wr.Op)
	case wr.Op != OpBindMW:
		slot.Imm = uint32(wr.Remote.Key)
	case wr.Remote.Key == 0 || wr.Remote.Length < 0:
		return provider.Invalidf("the bind names no window, or no range of a region: make it with MW.BindWR and MR.SGE")
	default:
		slot.RKey = provider.Key(wr.Remote.Key)
		slot.Bind = provider.Bind{Addr: wr.bind.addr, Length: uint64(wr.Remote.Length), Region: wr.bind.region, Access: wr.bind.access}
	}
	return nil
}
