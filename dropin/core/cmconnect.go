//go:build dropin_core

package main

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"errors"
	"syscall"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

const (
	// cmTimeout, 537 ms, is what recent Linux gives a QP on RoCE.
	cmTimeout provider.Timeout = 17
	// cmTimeWait is how long after a connection's end its QP is said to be fit for another.
	cmTimeWait = 2 * time.Second
	// The pause before each further try doubles, which makes 315 ms in all.
	cmRedials     = 6
	cmFirstRedial = 5 * time.Millisecond

	rejectVendorOption = 35 // This is the reason that rdma_reject_ece gives.
	notifyEstablished  = 4  // This is IBV_EVENT_COMM_EST.
)

func (id *cmID) ackTimeout() provider.Timeout {
	if id.timeoutSet {
		return id.timeout
	}
	return cmTimeout
}

func (id *cmID) params(p *C.struct_rdma_ucm_conn_param) provider.CMParams {
	return provider.CMParams{
		QP: provider.QPN(p.qp_num & provider.Max24), SRQ: p.srq != 0, Private: bytesOf(&p.private_data)[:p.private_data_len],
		MaxReadsIn: uint8(p.responder_resources), MaxReadsOut: uint8(p.initiator_depth),
		Retries: uint8(min(p.retry_count, provider.MaxRetries)), RNRRetries: uint8(min(p.rnr_retry_count, provider.RNRForever)),
		TrafficClass: id.trafficClass, Timeout: id.ackTimeout(),
	}
}

// peered finds an ID that has a peer.
func (c *cmCall) peered(handle cmHandle) (*cmID, error) {
	id, err := c.id(handle)
	if err == nil && id.stage < cmConnecting {
		return nil, syscall.EINVAL
	}
	return id, err
}

func (c *cmCall) connect(cmd *C.struct_rdma_ucm_connect) error {
	id, err := c.id(cmd.id)
	if err != nil {
		return err
	}
	if cmd.conn_param.valid == 0 || id.stage != cmRouteResolved {
		return syscall.EINVAL
	}
	id.dialling = id.params(&cmd.conn_param)
	if err := id.dial(); err != nil {
		return outOfTurn(err)
	}
	id.stage = cmConnecting
	return nil
}

func (id *cmID) dial() error {
	err := id.ends[0].Connect(id.dialling)
	if errors.Is(err, provider.ErrRefused) { // That is known at once on this host, but programs expect an event.
		id.refused(err)
		return nil
	}
	return err
}

// refused asks again for a while before it tells the program. perftest and qperf let their
// clients go ahead before they listen, and count on a kernel's client being the slower.
func (id *cmID) refused(refusal error) {
	if id.redials == cmRedials {
		id.post(id.failure(refusal))
		return
	}
	id.after(cmFirstRedial<<id.redials, func() {
		if id.hungUp || id.redial() != nil {
			id.post(id.failure(refusal))
		}
	})
	id.redials++
}

func (id *cmID) redial() error {
	old := id.ends[0]
	old.Close()
	end, err := id.resolvedEnd(old.device.Name, old.Route().Local, old.Route().Remote)
	if err != nil {
		return err
	}
	id.ends[0] = end
	return id.dial()
}

// after runs a step later, under the lock, unless the ID is gone by then.
func (id *cmID) after(delay time.Duration, step func()) {
	time.AfterFunc(delay, func() {
		cmState.Lock()
		defer cmState.Unlock()
		if id.stage != cmDestroyed && !exiting.Load() {
			step()
		}
	})
}

// accept answers a request, or without parameters a response.
func (c *cmCall) accept(cmd *C.struct_rdma_ucm_accept) error {
	id, err := c.peered(cmd.id)
	if err != nil {
		return err
	}
	next := cmAccepted
	switch {
	case cmd.conn_param.valid != 0:
		err = id.ends[0].Accept(id.params(&cmd.conn_param))
		if err == nil {
			id.uid = cmd.uid
		}
	case id.stage == cmConnecting || id.stage == cmEstablished && id.iwarp():
		next, err = cmEstablished, id.ends[0].Establish()
	default:
		err = syscall.EINVAL
	}
	if err == nil {
		id.stage = next
	}
	return outOfTurn(err)
}

// outOfTurn gives Linux's error for a call that the peer has overtaken.
func outOfTurn(err error) error {
	for _, class := range []error{provider.ErrRejected, provider.ErrRefused, provider.ErrDisconnected, provider.ErrNoAnswer, provider.ErrClosed} {
		if errors.Is(err, class) {
			return syscall.EINVAL
		}
	}
	return err
}

func (c *cmCall) reject(cmd *C.struct_rdma_ucm_reject) error {
	id, err := c.peered(cmd.id)
	if err != nil {
		return err
	}
	if cmd.reason != 0 && mad.Reason(cmd.reason) != mad.ReasonConsumer && cmd.reason != rejectVendorOption {
		return syscall.EINVAL
	}
	return outOfTurn(id.ends[0].Reject(bytesOf(&cmd.private_data)[:cmd.private_data_len]))
}

func (c *cmCall) notify(cmd *C.struct_rdma_ucm_notify) error {
	switch id, err := c.peered(cmd.id); {
	case err != nil || id.iwarp():
		return err
	case cmd.event != notifyEstablished || id.datagram():
		return syscall.EINVAL
	case id.stage < cmAccepted || id.disconnected:
		return syscall.EINVAL
	case id.stage == cmEstablished:
		return syscall.EISCONN
	default:
		return outOfTurn(id.ends[0].Establish())
	}
}

// disconnect succeeds, as on Linux, even if set-up is unfinished or has failed.
func (c *cmCall) disconnect(cmd *C.struct_rdma_ucm_disconnect) error {
	id, err := c.peered(cmd.id)
	if err != nil {
		return err
	}
	if id.ends[0].Disconnect() == nil && !id.hungUp {
		id.hungUp = true
		id.timeWait()
	}
	return nil
}

// timeWait begins once both the program and the peer are done.
func (id *cmID) timeWait() {
	if id.hungUp && id.disconnected && !id.iwarp() {
		id.after(cmTimeWait, func() { id.post(&cmEvent{kind: eventTimeWaitExit}) })
	}
}
