package cm_test

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

func deviceOf(c *cm.Conn) string { return must(c.PD().Device().Info()).Name }

func TestChoicesThatFail(t *testing.T) {
	w := overTCP(t)
	iwarp := cm.WithTransport(verbs.TransportIWARP)
	for _, row := range []struct {
		env     string
		options []cm.Option
		class   error
	}{
		{"", []cm.Option{cm.WithTransport("tcp")}, verbs.ErrInvalid},
		{"", []cm.Option{cm.WithTransport(verbs.TransportRoCE), cm.WithDevice(w.client)}, verbs.ErrInvalid},
		{"", []cm.Option{iwarp, cm.WithUD()}, errors.ErrUnsupported},
		{"iwarp_absent", nil, verbs.ErrNoDevice},
		{"iwarp_absent", []cm.Option{iwarp}, verbs.ErrNoDevice},
	} {
		t.Setenv("WEFT_DEVICE", row.env)
		_, err := cm.Listen(w.ctx, ":0", row.options...)
		w.want(err, row.class)
		_, err = cm.Dial(w.ctx, peerAddress, row.options...)
		w.want(err, row.class)
	}
	t.Setenv("WEFT_DEVICE", "ib")
	_, err := cm.Listen(w.ctx, peerAddress)
	w.want(err, syscall.EADDRNOTAVAIL)
}

func TestTransportsHaveTheirOwnPorts(t *testing.T) {
	w := overTCP(t)
	onRoCE := w.listenAt(peerAddress)
	_, err := w.dial(w.ctx, onRoCE.Addr().Port())()
	w.want(err, cm.ErrRefused)
	l := must(cm.Listen(w.ctx, peerAddress, cm.WithDevice(w.server)))
	defer l.Close()
	check(onRoCE.Close())
	_, err = cm.Dial(w.ctx, peerAddress)
	w.want(err, cm.ErrRefused)
	if client, _ := w.reach(l, "", cm.WithDevice(w.client), cm.WithLocalAddr(netip.MustParseAddrPort("127.0.0.1:7499"))); client.LocalAddr().Port() != 7499 {
		t.Errorf("the client is at %v", client.LocalAddr())
	}
}
