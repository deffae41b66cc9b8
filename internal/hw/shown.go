package hw

import (
	"net/netip"

	"github.com/weft/weft/internal/inspect"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// A snapshot has only what this package knows. It asks the device nothing, since on a NIC each
// question is a command to the firmware, which may hang.

func (d *device) describe(o *shared.Onlooker, p *inspect.Process) {
	view := inspect.NewDevice(&d.now.Load().DeviceInfo, d.regions)
	view.Busy = !o.Try(d.mu.TryLock)
	if !view.Busy {
		defer d.mu.Unlock()
		if d.isClosed() {
			return
		}
		for q := range d.qps {
			view.QPs = append(view.QPs, q.describe(o))
		}
		view.LastError = d.lastFault
	}
	if d.gone.Load() {
		view.LastError = errGone.Error()
	}
	p.Add(view, d.cm.Listeners())
}

func (q *qp) describe(o *shared.Onlooker) inspect.QP {
	view := inspect.NewQP(q.number, q.typ)
	view.Busy = !o.Take(&q.send.lock)
	if !view.Busy {
		head := q.send.head.Load()
		q.countSends(head)
		s := q.standing(head)
		q.send.lock.Unlock()
		s.SendCQ, s.RecvCQ = q.sendCQ.fill(o), q.recvCQ.fill(o)
		var path provider.Path
		if s.State >= provider.StateRTR {
			path = provider.PathKernel
		}
		view.Set(s, path)
	}
	q.countReceives(o)
	view.Counters = q.seen.counters()
	return view
}

// standing needs one of the QP's locks.
func (q *qp) standing(head uint32) queue.Standing {
	s := queue.Standing{
		State: q.attr.State, HasSRQ: q.hasSRQ,
		Sends: queue.Fill{Used: int(q.send.tail.Load() - head), Depth: int(q.send.depth)},
	}
	if q.failed.Load() {
		s.State = provider.StateError
	}
	if fault := q.fault.Load(); fault != nil {
		s.Cause = *fault
	}
	if dest := q.attr.Route.Dest; q.typ.Connected() && dest != (provider.GID{}) {
		s.Peer, s.PeerQP = netip.AddrPortFrom(dest.Addr(), 0), q.attr.DestQPN
	}
	if s.State == provider.StateSQD && s.Sends.Used > 0 {
		s.Add(queue.WaitsForResume, "")
	}
	return s
}

// fill counts only the completions that have been fetched from the device.
func (c *cq) fill(o *shared.Onlooker) queue.Fill {
	if !o.Take(&c.lock) {
		return queue.Fill{}
	}
	defer c.lock.Unlock()
	return queue.Fill{Used: c.held(), Depth: c.size}
}

// hide follows the closing of a QP.
func (q *qp) hide() {
	delete(q.dev.qps, q)
	if fault := q.fault.Load(); fault != nil && *fault != failedByProgram && q.aborted.Load() == nil {
		q.dev.lastFault = inspect.FaultOf(q.number, *fault)
	}
}
