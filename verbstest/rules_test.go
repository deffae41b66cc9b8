package verbstest_test

import (
	"bytes"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/verbs"
	"github.com/weft/weft/verbstest"
)

// lone is a host with no peer.
type lone struct {
	dev *verbs.Device
	pd  *verbs.PD
	cq  *verbs.CQ
}

func newLone(t *testing.T) *lone {
	dev := must(newFabric(t, verbstest.Config{}).AddHost()).Device()
	return &lone{dev, must(dev.AllocPD()), must(dev.CreateCQ(verbs.CQConfig{}))}
}

func (l *lone) qp(typ verbs.QPType) *verbs.QP {
	qp := must(l.pd.CreateQP(verbs.QPConfig{Type: typ, SendCQ: l.cq}))
	check(qp.Connect(verbs.Endpoint{}))
	return qp
}

func TestFramesLoopBackOnAHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLone(t)
		from, to := l.qp(verbs.Raw), l.qp(verbs.Raw)
		frame := []byte("\x02\x00\x00\x00\x00\x0a\x02\x00\x00\x00\x00\x0b\x88\xb5hello")
		mr := must(l.pd.AllocMR(len(frame), verbs.AccessLocalWrite))
		must(to.CreateFlow(verbs.FlowConfig{DstMAC: frame[:6]}))
		must(to.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.SGE(0, len(frame))}}))
		must(from.Do(t.Context(), verbs.SendWR{Op: verbs.OpSend, Inline: frame}))
		must(l.cq.Wait(t.Context(), make([]verbs.WC, 1)))
		if !bytes.Equal(mr.Bytes(), frame) {
			t.Errorf("got the frame %x, want %x", mr.Bytes(), frame)
		}

		check(from.ToSQD())
		event, err := l.dev.NextEvent(t.Context())
		if err != nil || event.Type != verbs.EventDrained {
			t.Errorf("a raw packet QP in SQD gave the event %v and the error %v", event, err)
		}
	})
}

func TestGroupLimitOfADevice(t *testing.T) {
	const groupsOfAQP = 256
	group := func(i int) verbs.GID { return netip.AddrFrom4([4]byte{239, 1, byte(i >> 8), byte(i)}).As16() }
	l := newLone(t)
	info := must(l.dev.Info())
	most := info.Limits.MaxGroups
	var member *verbs.QP
	for i := range most {
		if i%groupsOfAQP == 0 {
			member = l.qp(verbs.UD)
		}
		check(member.AttachMulticast(group(i)))
	}
	late := l.qp(verbs.UD)
	check(late.AttachMulticast(group(0)))
	if err := late.AttachMulticast(group(most)); !errors.Is(err, verbs.ErrLimit) {
		t.Fatalf("one group too many gave the error %v", err)
	}
	check(member.Close())
	check(late.AttachMulticast(group(most)))
}
