package limits

import (
	"errors"
	"testing"

	"github.com/weft/weft/verbs"
)

func TestNoEventIsDropped(t *testing.T) {
	const count = 1500
	e := openEnd(t)
	srq := must(e.pd.CreateSRQ(verbs.SRQConfig{}))
	waiting := map[*verbs.QP]bool{}
	for range count {
		qp := must(e.pd.CreateQP(verbs.QPConfig{SendCQ: e.cq, SRQ: srq, SendDepth: 1}))
		check(qp.ToInit(verbs.InitAttr{}))
		check(qp.ToError())
		waiting[qp] = true
	}
	for range count {
		if event := must(e.dev.NextEvent(t.Context())); event.Type == verbs.EventLastReceive {
			delete(waiting, event.QP)
		}
	}
	if len(waiting) > 0 {
		t.Errorf("%d QPs have had no event", len(waiting))
	}
}

// A poller of a warm lane takes its receives past the CQ.
func TestWarmLaneOverrunsItsCQ(t *testing.T) {
	for _, pollSize := range []int{1, 2, 16} {
		for range 10 {
			a, b := joinedEnds(t)
			send, wcs := verbs.SendWR{Op: verbs.OpSend, Inline: []byte("x"), Flags: verbs.FlagUnsignaled}, make([]verbs.WC, pollSize)
			burst := []verbs.SendWR{send, send, send, send, send, send, send, send}
			for range 100 {
				must(b.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{b.mr.SGE(0, 8)}}))
			}
			must(a.qp.PostSend(burst...))
			for got := 0; got < len(burst); {
				got += must(b.cq.Wait(t.Context(), wcs))
			}
			check(b.cq.Resize(2))
			for range 70 {
				must(a.qp.PostSend(send))
				must(b.cq.Wait(t.Context(), wcs))
			}
			must(a.qp.PostSend(burst...))
			var err error
			for got, n := 0, 0; got < len(burst) && err == nil; got += n {
				n, err = b.cq.Poll(wcs)
			}
			if !errors.Is(err, verbs.ErrOverrun) {
				t.Fatalf("polls of %d from a CQ of 2 took 8 receives, with the error %v", pollSize, err)
			}
			a.dev.Close()
			b.dev.Close()
		}
	}
}
