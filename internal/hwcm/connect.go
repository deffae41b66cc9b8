package hwcm

import (
	"bytes"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// Connect implements provider.CMID. The kernel chooses the MTU.
func (id *cmID) Connect(params provider.CMParams) error {
	return id.do(func() error {
		switch {
		case id.phase != phaseResolved:
			return provider.Errorf(provider.ErrState, "only an ID that is resolved, and no more, can connect")
		case id.route.Remote.Addr().IsMulticast():
			return provider.Invalidf("%v is a group: join it", id.route.Remote.Addr())
		}
		if err := id.setParams(params, id.room().request); err != nil {
			return err
		}
		if !id.datagrams() && !id.dev.iwarp && params.Timeout != 0 { // of 0 the kernel would make the peer's shortest
			id.setOption(ibv.OptionACKTimeout, uint8(params.Timeout)) // before Linux 5.1 the peer keeps its default
		}
		errno := ibv.ResolveRoute.Do(id.ptr, uintptr(peerPatience.Milliseconds()))
		if errno == 0 {
			id.enter(phaseConnecting)
		}
		return ibv.Failed("rdma_resolve_route", errno)
	})
}

func (id *cmID) setParams(params provider.CMParams, room int) error {
	if err := id.checkPrivate(params.Private, room); err != nil {
		return err
	}
	most := uint8(id.dev.device.Description().Limits.MaxReads)
	params.MaxReadsIn, params.MaxReadsOut = min(params.MaxReadsIn, most), min(params.MaxReadsOut, most)
	params.Private = bytes.Clone(params.Private)
	if id.params = params; params.TrafficClass == 0 {
		return nil
	}
	return id.setOption(ibv.OptionTOS, params.TrafficClass)
}

func (id *cmID) setOption(option uintptr, value uint8) error {
	return ibv.Failed("rdma_set_option", ibv.SetOption.Do(id.ptr, ibv.OptionID, option, uintptr(unsafe.Pointer(&value)), 1))
}

// callWith calls rdma_connect or rdma_accept.
func callWith(f ibv.Func, ptr ibv.Ptr, p provider.CMParams) syscall.Errno {
	raw := ibv.ConnParam{
		PrivateLen: uint8(len(p.Private)), MaxReadsIn: p.MaxReadsIn, MaxReadsOut: p.MaxReadsOut,
		FlowControl: 1, Retries: p.Retries, RNRRetries: p.RNRRetries, QPN: uint32(p.QP),
	}
	if p.SRQ {
		raw.SRQ = 1
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	if len(p.Private) > 0 {
		raw.Private = ibv.Pin(&pinner, &p.Private[0])
	}
	return f.Do(ptr, uintptr(unsafe.Pointer(&raw)))
}

// request calls rdma_connect on a goroutine of its own, since siw makes its TCP
// connection inside the call.
func (id *cmID) request() {
	m, ptr, params, calling := id.dev, id.ptr, id.params, make(chan struct{})
	id.calling = calling
	m.running.Go(func() {
		errno := callWith(ibv.Connect, ptr, params)
		m.mu.Lock()
		defer m.mu.Unlock()
		close(calling)
		if errno != 0 {
			id.fail(id.setUpError("rdma_connect", errno))
		}
	})
}

// decide runs a call on a request that is still open.
func (id *cmID) decide(call func() error) error {
	return id.do(func() error {
		switch id.phase {
		case phaseRequested:
			return call()
		case phaseEnded:
			return errWithdrawn
		}
		return provider.Errorf(provider.ErrState, "the ID has no request to decide on")
	})
}

// Accept implements provider.CMID.
func (id *cmID) Accept(params provider.CMParams) error {
	return id.decide(func() error {
		if err := id.setParams(params, id.room().accept); err != nil {
			return err
		}
		if id.dev.iwarp { // data can arrive, and be answered, before the call returns
			id.agree(id.offer.MaxReadsIn, id.offer.MaxReadsOut)
		}
		if errno := callWith(ibv.Accept, id.ptr, id.params); errno != 0 {
			return lateError("rdma_accept", errno)
		}
		if id.enter(phaseAccepted); id.datagrams() {
			id.enter(phaseEnded)
		}
		return nil
	})
}

// agree lowers the read depths to the peer's, and tells an iWARP QP that it is connected.
func (id *cmID) agree(readsIn, readsOut uint8) {
	p := &id.params
	p.MaxReadsIn, p.MaxReadsOut = min(p.MaxReadsIn, readsIn), min(p.MaxReadsOut, readsOut)
	id.dev.device.Connected(p.QP, p.MaxReadsOut, p.MaxReadsIn)
}

// Reject implements provider.CMID.
func (id *cmID) Reject(private []byte) error {
	return id.decide(func() error {
		if err := id.checkPrivate(private, id.room().reject); err != nil {
			return err
		}
		id.enter(phaseEnded)
		return lateError("rdma_reject", ibv.Reject.Do(id.ptr, uintptr(unsafe.Pointer(unsafe.SliceData(private))), uintptr(len(private))))
	})
}

// QPAttr implements provider.CMID. For INIT it gives the partition.
func (id *cmID) QPAttr(state provider.State) (attr provider.QPAttr, mask provider.AttrMask, err error) {
	if state < provider.StateInit || state > provider.StateRTS {
		return attr, 0, provider.Invalidf("the connection manager has no attributes for the state %v", state)
	}
	err = id.do(func() error {
		d := id.dev
		if id.phase < phaseResolved {
			return provider.Errorf(provider.ErrState, "the ID has no peer: connect it first")
		} else if d.iwarp {
			return nil
		}
		raw, rawMask := ibv.QPAttr{State: int32(state)}, int32(0)
		if errno := ibv.InitQPAttr.Do(id.ptr, uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&rawMask))); errno != 0 {
			return lateError("rdma_init_qp_attr", errno)
		}
		if state == provider.StateInit {
			attr, mask = provider.QPAttr{State: state, PKeyIndex: raw.PKeyIndex}, provider.AttrState|provider.AttrPKey
			return nil
		}
		most := uint8(d.device.Description().Limits.MaxReads)
		attr, mask = provider.QPAttr{
			State: state, Route: d.device.Route(&raw.Route), MTU: raw.MTU.Bytes(), DestQPN: provider.QPN(raw.DestQPN),
			RecvPSN: provider.PSN(raw.RecvPSN & provider.Max24), SendPSN: provider.PSN(raw.SendPSN & provider.Max24),
			MaxReadsIn: min(raw.MaxReadsIn, most), MaxReadsOut: min(raw.MaxReadsOut, most), RNRTimer: provider.RNRTimer(raw.RNRTimer),
			Timeout: provider.Timeout(raw.Timeout), Retries: raw.Retries, RNRRetries: raw.RNRRetries,
		}, state.Required()
		if attr.Route.GIDIndex < 0 {
			return provider.Unsupportedf("the kernel has chosen RoCEv1 on %s: set its default_roce_mode to RoCE v2, with cma_roce_mode or in configfs", d.name)
		}
		return nil
	})
	return attr, mask, err
}

// Establish implements provider.CMID.
func (id *cmID) Establish() error {
	return id.do(func() error {
		switch id.phase {
		case phaseAnswered:
			id.enter(phaseConnected)
			return lateError("rdma_establish", ibv.Establish.Do(id.ptr))
		case phaseAccepted:
			if !id.dev.iwarp {
				ibv.Notify.Do(id.ptr, uintptr(provider.EventEstablished)) // fails only if an event is on its way
			}
		case phaseConnected, phaseEnded: // its events tell
		default:
			return provider.Errorf(provider.ErrState, "the ID has no answer to confirm")
		}
		return nil
	})
}

// Disconnect implements provider.CMID.
func (id *cmID) Disconnect() error {
	return id.do(func() error {
		switch {
		case id.phase == phaseEnded || id.phase == phaseConnected && id.timer != nil:
			return nil
		case id.phase != phaseConnected && id.phase != phaseAccepted:
			return provider.Errorf(provider.ErrState, "the ID is not connected")
		}
		id.enter(phaseConnected)
		ibv.Disconnect.Do(id.ptr) // fails only if the connection is ending already
		id.limit(peerPatience, id.disconnected)
		return nil
	})
}

func (id *cmID) disconnected() {
	who := "the peer"
	if id.timer != nil {
		who = "this end"
	}
	id.end(provider.CMDisconnected, provider.Errorf(provider.ErrDisconnected, "%s has disconnected", who))
}
