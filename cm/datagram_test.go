package cm_test

import (
	"errors"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

func (w *world) sendDatagram(from *cm.Conn, text string) {
	to := from.Destination()
	must(from.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpSend, Inline: []byte(text), AH: to.AH, QPN: to.QPN, QKey: to.QKey}))
}

func (w *world) wantDatagram(cq *verbs.CQ, mr *verbs.MR, text string) {
	w.Helper()
	wc := w.next(cq)
	check(wc.Err())
	if got := string(mr.Bytes()[verbs.GRHSize:wc.Length]); got != text {
		w.Errorf("got %q, want %q", got, text)
	}
}

func TestResolveService(t *testing.T) {
	withDatagrams(t, func(w *world) {
		l := w.listen(cm.WithUD(), cm.WithPrivateData([]byte("here")))
		client, server := w.pair(l, cm.WithUD(), cm.WithPrivateData([]byte("where?")))
		w.wantData(server.PrivateData(), "where?", cm.MaxUDDialData)
		w.wantData(client.PrivateData(), "here", cm.MaxUDAnswerData)
		mr := postRecv(server, 100)
		w.sendDatagram(client, "hello")
		w.wantDatagram(server.RecvCQ(), mr, "hello")

		_, err := w.dial(w.ctx, l.Addr().Port()^1, cm.WithUD())()
		w.want(err, cm.ErrRefused)
		dialled := w.dial(w.ctx, l.Addr().Port(), cm.WithUD())
		check(must(l.Next(w.ctx)).Reject([]byte("no")))
		_, err = dialled()
		w.want(err, cm.ErrRejected)
		check(errors.Join(client.Err(), server.Err(), client.Close(), server.Close()))
	})
}

func TestSharedQP(t *testing.T) {
	withDatagrams(t, func(w *world) {
		pd, cq := must(w.server.AllocPD()), must(w.server.CreateCQ(verbs.CQConfig{}))
		qp := must(pd.CreateQP(verbs.QPConfig{Type: verbs.UD, SendCQ: cq}))
		check(errors.Join(qp.ToInit(verbs.InitAttr{QKey: cm.QKey}), qp.Connect(verbs.Endpoint{})))
		mr := must(pd.AllocMR(100, verbs.AccessLocalWrite))
		l := w.listen(cm.WithPD(pd), cm.WithSharedQP(qp))
		for _, text := range []string{"one", "two"} {
			client, server := w.pair(l, cm.WithUD())
			check(server.Close())
			must(qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.SGE(0, 100)}}))
			w.sendDatagram(client, text)
			w.wantDatagram(cq, mr, text)
		}
	})
}
