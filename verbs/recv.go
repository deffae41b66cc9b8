package verbs

import (
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

// RecvWR is a request for a receive queue (ibv_recv_wr). It is copied when it is
// posted, with its SGL.
type RecvWR struct {
	_   struct{}
	ID  uint64 // It is returned in the completion.
	SGL []SGE  // Its regions need AccessLocalWrite. For UD it is GRHSize bytes longer than the message.
}

// PostRecv queues receives in order, as one batch (ibv_post_recv). It returns as
// [QP.PostSend] does. The QP must have left RESET, and have no SRQ.
func (qp *QP) PostRecv(wrs ...RecvWR) (int, error) {
	if !qp.made() {
		return 0, errNoHandle
	}
	return postRecv(qp.recv, wrs)
}

func postRecv(queue provider.RecvQueue, wrs []RecvWR) (int, error) {
	shared.RaceSync()
	free, err := queue.BeginRecv()
	if err != nil {
		return 0, wrap("post receive", err)
	}
	put, err := putRecvs(free, wrs[:min(int(free.Len), len(wrs))])
	n, refused := queue.EndRecv(put)
	if n == len(wrs) {
		return n, nil
	}
	if n < put {
		err = refused
	}
	return n, postError("receive", n, err)
}

// putRecvs translates requests, up to the first that it cannot.
func putRecvs(free provider.Slots[provider.RecvWR], wrs []RecvWR) (int, error) {
	for i := range wrs {
		wr, slot := &wrs[i], free.At(i)
		slot.ID = wr.ID
		if len(wr.SGL) == 1 && len(slot.SGL) == 1 && wr.SGL[0].valid() { // The commonest shape is spared a call.
			wr.SGL[0].put(&slot.SGL[0])
		} else if err := wr.putData(slot); err != nil {
			return i, err
		}
	}
	return len(wrs), nil
}

func (wr *RecvWR) putData(slot *provider.RecvWR) error {
	if err := slot.SizeSGL(len(wr.SGL)); err != nil {
		return err
	}
	return putSGL(slot.SGL, wr.SGL)
}
