package rdma

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// A perftest server listens for the lanes only after the barrier, so a client that is
// refused tries again.
const (
	redialPause = 20 * time.Millisecond
	maxRedials  = int(perftest.HelloTimeout / redialPause)
)

// connectLanes has the connection manager make the QPs and bring them up.
func (e *End) connectLanes(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, perftest.SetUpTimeout)
	defer cancel()
	listener := e.managed.listener
	if e.Role == spec.Server && e.Opts.Connection == verbs.UD { // UD has port numbers of its own.
		listener, err = cm.Listen(ctx, e.managed.channel.conn.LocalAddr().String(), e.laneOptions(e.threads[0])...)
		if err != nil {
			return err
		}
		defer listener.Close()
	}
	if err := e.Exchange.EarlyBarrier(); err != nil {
		return err
	}
	for q, l := range e.lanes {
		if err := e.connectLane(ctx, listener, q, l); err != nil {
			return harness.CauseOr(ctx, err)
		}
	}
	return e.Exchange.EarlyBarrier()
}

func (e *End) laneOptions(q *queues) []cm.Option {
	return append(e.cmOptions(), cm.WithPD(q.pd), cm.WithQPConfig(q.qpConfig()), cm.WithTuning(cm.Tuning{MTU: e.Exchange.MTU, MaxReads: q.reads}))
}

func (e *End) connectLane(ctx context.Context, listener *cm.Listener, q *queues, l *lane) (err error) {
	options := append(e.laneOptions(q), cm.WithPrepare(func(conn *cm.Conn) error {
		l.qp = conn.QP()
		if e.Role == spec.Client || !e.greets() {
			return nil
		}
		_, err := l.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{q.mr.SGE(q.layout.exposed(l.index, 0), verbs.GRHSize+greetingSize)}})
		return err
	}))
	var conn *cm.Conn
	if e.Role == spec.Server {
		conn, err = e.managed.accept(ctx, listener, options)
	} else {
		conn, err = e.managed.dial(ctx, options)
	}
	if err != nil {
		return err
	}
	e.managed.conns = append(e.managed.conns, conn)
	switch {
	case q.iwarp && e.Role == spec.Client: // MPA lets the server send only once the client has (RFC 5044, 7.1.2)
		_, err = l.qp.Do(ctx, verbs.SendWR{Op: verbs.OpWrite})
	case e.greets() && e.Role == spec.Client:
		err = q.greet(ctx, l, conn.Destination())
	case e.greets():
		err = q.awaitGreeting(ctx)
	}
	if err != nil {
		return err
	}
	return q.postFirstReceives(l) // This is in time, as barriers come before any message.
}

func (m *managed) dial(ctx context.Context, options []cm.Option) (*cm.Conn, error) {
	for redials := 0; ; redials++ {
		conn, err := cm.Dial(ctx, m.channel.conn.RemoteAddr().String(), options...)
		if !errors.Is(err, cm.ErrRefused) && !errors.Is(err, cm.ErrRejected) {
			return conn, err
		}
		if redials == maxRedials {
			return nil, fmt.Errorf("the server takes no QP (%w): give both ends the same -c and -q", err)
		}
		time.Sleep(redialPause) // The next Dial notices if ctx has ended.
	}
}

// accept takes the peer's next request, and rejects those of other hosts.
func (m *managed) accept(ctx context.Context, listener *cm.Listener, options []cm.Option) (*cm.Conn, error) {
	for {
		request, err := listener.Next(ctx)
		if err != nil {
			return nil, err
		}
		if request.RemoteAddr().Addr() == m.channel.conn.RemoteAddr().Addr() {
			return request.Accept(ctx, options...)
		}
		_ = request.Reject(nil) // It fails only for private data that is too long.
	}
}

// A perftest server that will send datagrams learns where to from a greeting on each
// lane: four bytes, with the client's QP number as the immediate.
const greetingSize = 4

func (e *End) greets() bool {
	return !e.Exchange.Weft && e.Opts.Connection == verbs.UD && e.Opts.Posts(spec.Server)
}

func (q *queues) greet(ctx context.Context, l *lane, to cm.Destination) error {
	_, err := l.qp.Do(ctx, verbs.SendWR{
		Op: verbs.OpSendImm, Imm: uint32(l.qp.Endpoint().QPN), SGL: []verbs.SGE{q.mr.SGE(0, greetingSize)},
		AH: to.AH, QPN: to.QPN, QKey: to.QKey,
	})
	return err
}

// awaitGreeting keeps the greeting from being counted. The keys say the same.
func (q *queues) awaitGreeting(ctx context.Context) error {
	var wcs [1]verbs.WC
	if _, err := q.cq.Wait(ctx, wcs[:]); err != nil {
		return err
	}
	return wcs[0].Err()
}

// linger lets a perftest server disconnect first, as its own client does. Otherwise its
// last send may fail.
func (m *managed) linger() {
	select {
	case <-m.conns[0].Done():
	case <-m.channel.conn.Done():
	case <-time.After(perftest.FarewellTimeout):
	}
}
