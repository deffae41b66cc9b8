package soft

import (
	"cmp"

	"github.com/weft/weft/internal/provider"
)

// Modify implements provider.QP.
func (q *qp) Modify(attr provider.QPAttr, mask provider.AttrMask) error {
	failing := mask&provider.AttrState != 0 && attr.State == provider.StateError
	if failing {
		q.drainWire()
	}
	q.Lock()
	if failing {
		q.takeLastWords()
	}
	err := q.modify(attr, mask)
	halted := !q.Receiving()
	q.Unlock()
	if err == nil && halted {
		return q.quiesce()
	}
	return err
}

func (q *qp) modify(change provider.QPAttr, mask provider.AttrMask) error {
	if q.Closed() {
		return provider.ErrClosed
	}
	attr, err := q.Attr().Move(q.Type(), change, mask, new(q.dev.addresses.Info()))
	if err := cmp.Or(err, provider.InRange("the P_Key index", int(attr.PKeyIndex), 0, 0)); err != nil {
		return err
	}
	switch {
	case attr.State == provider.StateRTR:
		return q.ready(attr)
	case attr.State == provider.StateReset:
		q.path, q.conn = "", nil
	case attr.State == provider.StateSQD && mask&provider.AttrRoute != 0:
		if err := q.reroute(&attr); err != nil {
			return err
		}
	}
	q.Apply(attr)
	if mask&toldToPeer != 0 && q.shm != nil {
		q.shm.Update()
	}
	return nil
}

// toldToPeer are the attributes that a peer in shared memory acts on.
const toldToPeer = provider.AttrAccess | provider.AttrMaxReadsIn | provider.AttrRNRRetries
