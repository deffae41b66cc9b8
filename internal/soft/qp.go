package soft

import (
	"cmp"
	"context"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/transport/packet"
	"github.com/weft/weft/internal/transport/roce"
	"github.com/weft/weft/internal/transport/shm"
)

type qp struct {
	*queue.Pair
	object
	pd     *pd
	port   *shm.Port      // nil on a simulated device
	frames *packet.Port   // of a raw packet QP
	groups []provider.GID // under the device's lock
	sendCQ *cq
	uses   []*object     // its CQs and SRQ
	path   provider.Path // under the pair's lock
	conn   *roce.Conn    // likewise; of an RC or UC QP on the wire
}

// CreateQP implements provider.PD.
func (p *pd) CreateQP(config provider.QPConfig) (provider.QP, error) {
	return add(p, func() (provider.QP, error) {
		d := p.dev
		q := &qp{object: object{dev: d}, pd: p}
		base, err := q.check(config)
		if err != nil {
			return nil, err
		}
		if config.Type == provider.Raw {
			if q.frames, err = d.wire.frames.NewPort(); err != nil {
				return nil, err
			}
			base.Check = q.frames.Check
		}
		makePair := func(number provider.QPN) *queue.Pair {
			base.Number = number
			q.Pair = queue.NewPair(base, config)
			return q.Pair
		}
		if d.node != nil {
			q.port, err = d.node.NewPort(config.Number, makePair)
		} else if base.Number, err = d.simulatedNumber(config.Number); err == nil {
			makePair(base.Number)
		}
		if err != nil {
			q.closePorts()
			return nil, err
		}
		if q.frames != nil {
			q.frames.Own(q.Pair)
		}
		for _, o := range q.uses {
			o.users++
		}
		d.qps[q.Number()] = q
		return q, nil
	})
}

// check checks a configuration, and resolves its handles.
func (q *qp) check(c provider.QPConfig) (queue.Config, error) {
	d := q.dev
	base := queue.Config{
		Type: c.Type, PD: q.pd.id, Regions: d.regions,
		Raise: func(t provider.EventType) { d.Raise(provider.Event{Type: t, QP: q}) },
	}
	if d.streams != nil {
		base.Check = checkIWARP
	}
	send, ok1 := c.SendCQ.(*cq)
	recv, ok2 := c.RecvCQ.(*cq)
	shared, ok3 := c.SRQ.(*srq)
	switch {
	case !ok1 || !ok2 || send.dev != d || recv.dev != d:
		return base, provider.ErrForeignCQ
	case c.SRQ != nil && (!ok3 || shared.dev != d):
		return base, provider.ErrForeignSRQ
	case send.closed || recv.closed || ok3 && shared.closed:
		return base, provider.Errorf(provider.ErrClosed, "a CQ or the SRQ is closed")
	}
	q.sendCQ = send
	base.SendCQ, base.RecvCQ, q.uses = send.CQ, recv.CQ, []*object{&send.object, &recv.object}
	if ok3 {
		base.SRQ, q.uses = shared.SRQ, append(q.uses, &shared.object)
	}
	return base, cmp.Or(new(d.addresses.current()).CheckQP(&c), provider.CheckRoom("QPs", len(d.qps), limits.MaxQPs))
}

func checkIWARP(w *provider.SendWR) error {
	return cmp.Or(iwarpFeatures.CheckOpcode(w.Op), w.CheckIWARP())
}

// Number implements provider.QP.
func (q *qp) Number() provider.QPN { return q.Pair.Number }

// Query implements provider.QP.
func (q *qp) Query() (provider.QPAttr, error) {
	q.Lock()
	defer q.Unlock()
	if q.Closed() {
		return provider.QPAttr{}, provider.ErrClosed
	}
	return q.Attr, nil
}

// Path implements provider.QP.
func (q *qp) Path() provider.Path {
	q.Lock()
	defer q.Unlock()
	return q.path
}

func (q *qp) counts() queue.Counts {
	q.Lock()
	defer q.Unlock()
	return q.Counts
}

// Counters implements provider.QP.
func (q *qp) Counters() provider.Counters { return new(q.counts()).Named() }

// Place implements provider.Placer.
func (q *qp) Place(addr uint64, key provider.Key, data []byte) bool {
	q.Lock()
	placed := q.Attr.State == provider.StateRTS && q.path == provider.PathShm && q.port.Place(addr, key, data)
	q.Unlock()
	return placed
}

// WaitRoom implements provider.QP.
func (q *qp) WaitRoom(ctx context.Context) error {
	return q.dev.await(ctx, q.sendCQ, &q.Room, q.HasRoom, q.HasRoom)
}

// WaitCall implements provider.QP.
func (q *qp) WaitCall(ctx context.Context, call *provider.Call) error {
	for !q.dev.spin(ctx, q.sendCQ, call.Done.Load) {
		var err error
		if call.Parked.Store(true); !call.Done.Load() {
			err = q.dev.park(ctx, call.Wake)
		}
		if call.Parked.Store(false); err != nil && !call.Done.Load() {
			return err
		}
	}
	if call.WC.Status == provider.StatusFlushed {
		_, err := q.Query()
		return err
	}
	return nil
}

// Close implements provider.QP.
func (q *qp) Close() error {
	if err := q.pd.remove(&q.object, "", q.release); err != nil {
		return err
	}
	return q.quiesce()
}

func (q *qp) quiesce() error {
	if q.port == nil {
		return nil
	}
	return q.port.Quiesce()
}

// release runs under the device's lock.
func (q *qp) release() {
	for len(q.groups) > 0 {
		q.leave(q.groups[0])
	}
	q.Lock()
	q.Pair.Close()
	q.dev.retired.Add(&q.Counts)
	q.Unlock()
	q.dev.Discard(provider.Event{QP: q})
	q.dev.stats.retire(q)
	q.closePorts()
	for _, o := range q.uses {
		o.users--
	}
	delete(q.dev.qps, q.Number())
}

func (q *qp) closePorts() {
	if q.port != nil {
		q.port.Close()
	}
	if q.frames != nil {
		q.frames.Close()
	}
}
