package cm_test

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
	"github.com/weft/weft/verbstest"
)

func (w *world) wantText(err error, text string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.Fatalf("got %v, want an error that says %q", err, text)
	}
}

func TestDoneWhenQPFails(t *testing.T) {
	everywhere(t, func(w *world) {
		client, server := w.pair(w.listen())
		defer client.Close()
		defer server.Close()
		mr := must(client.PD().AllocMR(64, verbs.AccessAll))
		defer mr.Close()
		must(client.QP().PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.SGE(60, 8)}}))
		w.wantEnd(client, cm.ErrDisconnected)
		w.wantEnd(server, cm.ErrDisconnected)
	})
}

func TestFlushNamesThePeer(t *testing.T) {
	everywhere(t, func(w *world) {
		client, server := w.pair(w.listen())
		defer client.Close()
		check(server.Close())
		w.wantEnd(client, cm.ErrDisconnected)
		_, err := client.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpWrite})
		w.wantText(err, "has disconnected")
	})
}

func TestErrorsAreNets(t *testing.T) {
	simulated(t, verbstest.Config{}, func(w *world) {
		l := w.listen()
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		_, expired := l.Accept(ctx)
		w.want(expired, os.ErrDeadlineExceeded)
		w.want(expired, context.DeadlineExceeded)
		check(l.Close())
		_, closed := l.Accept(w.ctx)
		w.want(closed, net.ErrClosed)
		_, refused := w.dial(w.ctx, l.Addr().Port())()
		check(w.fabric.SetFaults(verbstest.Faults{Loss: 1}))
		_, silent := w.dial(w.ctx, l.Addr().Port())()
		for err, timeout := range map[error]bool{expired: true, silent: true, closed: false, refused: false} {
			if e, ok := err.(net.Error); !ok || e.Timeout() != timeout || os.IsTimeout(err) != timeout {
				w.Errorf("%v is no net.Error whose Timeout is %v", err, timeout)
			}
		}
	})
}

func TestCloseEndsAcceptMidway(t *testing.T) {
	simulated(t, verbstest.Config{}, func(w *world) {
		l := w.listen(cm.WithPrepare(func(*cm.Conn) error { return w.fabric.SetFaults(verbstest.Faults{Loss: 1}) }))
		accepted := background(func() (*cm.Conn, error) { return l.Accept(w.ctx) })
		defer w.dial(w.ctx, l.Addr().Port())()
		time.Sleep(time.Second)
		start := time.Now()
		check(l.Close())
		_, err := accepted()
		w.want(err, net.ErrClosed)
		if took := time.Since(start); took > time.Second {
			w.Errorf("Accept went on for %v", took)
		}
	})
}

// idlePair is a pair whose world lasts for hours.
func (w *world) idlePair() (client, server *cm.Conn) {
	w.ctx = w.Context()
	client, server = w.pair(w.listen())
	w.Cleanup(func() {
		client.Close()
		server.Close()
	})
	return client, server
}

func TestKeepAliveIsUnseenAndOutlastsAPause(t *testing.T) {
	simulated(t, verbstest.Config{}, func(w *world) {
		client, server := w.idlePair()
		time.Sleep(time.Hour)
		for _, c := range []*cm.Conn{client, server} {
			counters := c.QP().Counters()
			if must(c.RecvCQ().Poll(make([]verbs.WC, 1)))+must(c.SendCQ().Poll(make([]verbs.WC, 1))) > 0 {
				w.Error("a probe has left a completion")
			}
			if counters["drop_duplicate"] > 0 || counters["packets_sent"] > 240 {
				w.Errorf("after an idle hour the counters are %v", counters)
			}
		}
		check(w.fabric.SetFaults(verbstest.Faults{Loss: 1}))
		time.Sleep(15 * time.Minute)
		check(w.fabric.SetFaults(verbstest.Faults{}))
		time.Sleep(time.Hour)
		check(errors.Join(client.Err(), server.Err()))
		w.talk(client, server)
	})
}

func TestKeepAliveFindsVanishedPeer(t *testing.T) {
	simulated(t, verbstest.Config{}, func(w *world) {
		client, server := w.idlePair()
		check(w.fabric.SetFaults(verbstest.Faults{Loss: 1}))
		time.Sleep(17 * time.Minute)
		synctest.Wait()
		w.wantText(client.Err(), "keep-alive")
		w.wantText(server.Err(), "keep-alive")
	})
}

func TestKeepAliveFindsForgetfulPeer(t *testing.T) {
	simulated(t, verbstest.Config{}, func(w *world) {
		client, server := w.idlePair()
		check(w.fabric.SetFaults(verbstest.Faults{Loss: 1}))
		check(server.Close())
		time.Sleep(time.Minute)
		check(w.fabric.SetFaults(verbstest.Faults{}))
		time.Sleep(20 * time.Second)
		w.wantText(client.Err(), "no longer knows")
	})
}
