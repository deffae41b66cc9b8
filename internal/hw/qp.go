package hw

import (
	"cmp"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/trace"
)

type qp struct {
	object
	pd             *pd
	typ            provider.QPType
	number         provider.QPN
	sendCQ, recvCQ *cq
	hasSRQ         bool
	groups         map[provider.GID]provider.LID // It is under the device's lock.
	flows          map[*flow]struct{}            // It is under the device's lock.

	// The send queue's lock comes before the receive queue's, and both before a CQ's.
	send sendQueue
	recv recvQueue
	// These change under both locks. attr is what the QP was last given; the device
	// moves it to SQE and ERROR by itself.
	attr      provider.QPAttr
	destroyed bool
	spent     bool // It was reset on a device with the quirk neverLeavesReset, and is in neither CQ.

	failed   atomic.Bool            // The QP is known to be in ERROR.
	aborted  atomic.Pointer[string] // It is the cause that Abort was given.
	fault    atomic.Pointer[string] // It says why the QP has last failed.
	watch    failureWatch
	track    *trace.Track
	seen     seen   // It is under the device's lock.
	received intake // It is under the lock of recvCQ.
}

// CreateQP implements provider.PD.
func (p *pd) CreateQP(config provider.QPConfig) (provider.QP, error) {
	d := p.dev
	send, _ := config.SendCQ.(*cq)
	recv, _ := config.RecvCQ.(*cq)
	shared, hasSRQ := config.SRQ.(*srq)
	isOurs := func(c *cq) bool { return c != nil && c.dev == d }
	switch {
	case !isOurs(send) || !isOurs(recv):
		return nil, provider.ErrForeignCQ
	case config.SRQ != nil && (!hasSRQ || shared.dev != d):
		return nil, provider.ErrForeignSRQ
	case config.Number == 1 || config.Number > provider.Max24:
		return nil, provider.InRange("the QP's number", int(config.Number), 2, provider.Max24)
	case config.Number != 0:
		return nil, provider.Unsupportedf("%s is a kernel device, and chooses its QPs' numbers: leave Number zero", d.name)
	}
	q := &qp{pd: p, typ: config.Type, sendCQ: send, recvCQ: recv, hasSRQ: hasSRQ, groups: map[provider.GID]provider.LID{}, flows: map[*flow]struct{}{}}
	q.uses, q.destroy = []*object{&p.object, &send.object, &recv.object}, q.release
	attr := ibv.QPInitAttr{SendCQ: send.ptr, RecvCQ: recv.ptr, Type: int32(config.Type), Cap: ibv.QPCap{
		SendDepth: uint32(config.SendDepth), MaxSendSGE: uint32(max(config.MaxSendSGE, 1)), MaxInline: uint32(config.MaxInline),
	}}
	if hasSRQ {
		q.uses, attr.SRQ = append(q.uses, &shared.object), shared.ptr
	} else {
		attr.Cap.RecvDepth, attr.Cap.MaxRecvSGE = uint32(config.RecvDepth), uint32(config.MaxRecvSGE)
	}
	return q, d.add(&q.object, func() error {
		if err := d.now.Load().CheckQP(&config); err != nil {
			return err
		}
		var errno syscall.Errno
		q.ptr, errno = d.createQP(p.ptr, &attr, d.sendOps(q.typ))
		if errno == syscall.EPERM && q.typ == provider.Raw {
			return provider.Errorf(errno, "a raw packet QP needs CAP_NET_RAW: give it to the program with setcap or docker's --cap-add")
		} else if errno != 0 {
			return ibv.Failed("ibv_create_qp", errno)
		}
		if granted := int(attr.Cap.MaxInline); granted < config.MaxInline {
			ibv.DestroyQP.Do(q.ptr)
			return provider.Invalidf("%s grants this QP %d inline bytes, and MaxInline is %d: lower it", d.name, granted, config.MaxInline)
		}
		q.number = provider.QPN(ibv.At[ibv.QP](q.ptr).Number)
		q.track = d.trace.NewQP(d.name, q.typ, q.number)
		q.recv.track = q.track
		q.send.init(&q.object, &config)
		if !q.hasSRQ {
			q.recv.init(&q.object, d.ops.PostRecv, config.RecvDepth, config.MaxRecvSGE)
		}
		if q.typ == provider.UD {
			p.datagramQPs[q] = struct{}{}
		}
		send.admit(q)
		recv.admit(q)
		d.names.set(q.ptr, named{qp: q})
		d.qps[q] = struct{}{}
		return nil
	})
}

func (q *qp) lock() {
	q.send.lock.Lock()
	q.recv.lock.Lock()
}

func (q *qp) unlock() {
	if q.track != nil && !q.failed.Load() && !q.destroyed {
		q.track.State(q.attr.State, nil)
	}
	q.recv.lock.Unlock()
	q.send.lock.Unlock()
}

// usable needs one of the QP's locks.
func (q *qp) usable() error {
	if q.destroyed {
		return provider.ErrClosed
	}
	if q.dev.gone.Load() {
		return errGone
	}
	return nil
}

// Number implements provider.QP.
func (q *qp) Number() provider.QPN { return q.number }

// Counters implements provider.QP.
func (q *qp) Counters() provider.Counters { return provider.Counters{} }

// Path implements provider.QP.
func (q *qp) Path() provider.Path {
	q.lock()
	defer q.unlock()
	if q.attr.State < provider.StateRTR {
		return ""
	}
	return provider.PathKernel
}

// Query implements provider.QP.
func (q *qp) Query() (provider.QPAttr, error) {
	q.lock()
	defer q.unlock()
	err := q.learnState()
	return q.attr, err
}

// learnState finds out whether the device has failed the QP. One that cannot be asked tells by its
// completions and events alone.
func (q *qp) learnState() error {
	if err := q.usable(); err != nil || q.spent {
		return err
	}
	state, errno := q.askState()
	if lacksCall(errno) {
		q.sendCQ.collect()
		q.recvCQ.collect()
		errno = 0
	}
	if q.failed.Load() || state == provider.StateError {
		q.attr.State = provider.StateError
		q.markFailed(failedByDevice)
	} else if state == provider.StateSQE {
		q.attr.State = state
	}
	return ibv.Failed("ibv_query_qp", errno)
}

const (
	failedByDevice  = "the device has moved it to the error state: its completions and events say why"
	failedByProgram = "the program moved the QP to the error state"
)

// askState needs one of the QP's locks.
func (q *qp) askState() (provider.State, syscall.Errno) {
	var attr ibv.QPAttr
	var init ibv.QPInitAttr
	errno := ibv.QueryQP.Do(q.ptr, uintptr(unsafe.Pointer(&attr)), uintptr(provider.AttrState), uintptr(unsafe.Pointer(&init)))
	return provider.State(attr.State), errno
}

func lacksCall(errno syscall.Errno) bool {
	return errno == syscall.EOPNOTSUPP || errno == syscall.ENOSYS
}

// note learns from an event. The QP may have been reset since, so the event is believed only where
// the device cannot be asked.
func (q *qp) note(event provider.EventType) {
	if event != provider.EventQPFatal && event != provider.EventQPRequestError && event != provider.EventQPAccessError {
		return
	}
	q.lock()
	defer q.unlock()
	if q.learnState() != nil || q.attr.State == provider.StateReset {
		return
	}
	if _, errno := q.askState(); lacksCall(errno) {
		q.attr.State = provider.StateError
		q.markFailed(failedByDevice)
	}
}

// Modify implements provider.QP.
func (q *qp) Modify(change provider.QPAttr, mask provider.AttrMask) error {
	q.lock()
	defer q.unlock()
	if err := q.learnState(); err != nil {
		return err
	}
	from, info := q.attr.State, q.dev.now.Load()
	attr, err := q.attr.Move(q.typ, change, mask, &info.DeviceInfo)
	if err != nil {
		return err
	}
	if attr.Access&provider.AccessFlush != 0 && !q.dev.has(provider.FeatureFlush) {
		return q.pd.lacks("flush, and so no rights for it")
	}
	raw := attrToC(&attr)
	if mask&provider.AttrRoute != 0 {
		if attr.MTU > info.Ports[attr.Port-1].MTU {
			q.dev.refresh() // A change of MTU raises no event.
		}
		route, port, err := q.dev.routeToC(attr.Route, false)
		if err == nil {
			err = attr.CheckPeer(port.PortInfo)
		}
		if err != nil {
			return err
		}
		raw.Route = route
	}
	switch {
	case attr.State == provider.StateReset:
		return q.reset()
	case q.spent:
		return provider.Unsupportedf("%s cannot use a QP again once it has been reset: close it, and create another", q.dev.name)
	case from == provider.StateReset && attr.State == provider.StateInit:
		if err := cmp.Or(q.sendCQ.problem(), q.recvCQ.problem()); err != nil {
			return err // Otherwise its requests would run, and never complete.
		}
	}
	if err := q.modify(&raw, mask); err != nil {
		return err
	}
	q.attr = attr
	if attr.State == provider.StateError {
		q.markFailed(failedByProgram)
		q.finishFlush()
	}
	return nil
}

func (q *qp) modify(attr *ibv.QPAttr, mask provider.AttrMask) error {
	return ibv.Failed("ibv_modify_qp", ibv.ModifyQP.Do(q.ptr, uintptr(unsafe.Pointer(attr)), uintptr(mask)))
}

// connected says that an iWARP connection manager has moved the QP to RTS.
func (q *qp) connected(readsOut, readsIn uint8) {
	q.lock()
	defer q.unlock()
	if q.attr.State == provider.StateInit {
		q.attr.State = provider.StateRTS
		q.attr.MaxReadsOut, q.attr.MaxReadsIn = readsOut, readsIn
	}
}

// reset keeps the completions that the QP has already had, which a NIC would remove.
func (q *qp) reset() error {
	final := q.dev.quirks.neverLeavesReset
	if final && q.attr.State == provider.StateReset {
		return nil
	}
	q.sendCQ.dismiss(q)
	q.recvCQ.dismiss(q)
	if q.attr.State == provider.StateSQD { // While rxe drains, it moves only to ERROR.
		q.modify(&ibv.QPAttr{State: int32(provider.StateError)}, provider.AttrState)
	}
	err := q.modify(&ibv.QPAttr{}, provider.AttrState)
	if err == nil {
		q.discard()
		q.attr = provider.QPAttr{}
		q.failed.Store(false)
		q.aborted.Store(nil)
		q.spent = final
	}
	if !q.spent { // The device flushes a spent QP's requests, which a reset must not.
		q.sendCQ.admit(q)
		q.recvCQ.admit(q)
	}
	return err
}

// Close implements provider.QP.
func (q *qp) Close() error { return q.close("") }

func (q *qp) release() error {
	q.hide()
	for group := range q.groups {
		q.detach(group)
	}
	for f := range q.flows {
		f.destroy()
	}
	delete(q.pd.datagramQPs, q)
	q.dev.names.forget(q.ptr)
	q.dev.Discard(provider.Event{QP: q})
	q.watch.stop()
	q.lock()
	defer q.unlock()
	q.destroyed, q.attr.State = true, provider.StateReset
	q.sendCQ.dismiss(q)
	q.recvCQ.dismiss(q)
	q.dev.windows.unbindAll(q)
	err := q.free("ibv_destroy_qp", ibv.DestroyQP)
	q.discard()
	if q.track != nil {
		q.track.Closed()
	}
	return err
}
