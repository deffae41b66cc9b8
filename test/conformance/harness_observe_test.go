//go:build linux

package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/verbs"
)

// A completion is a verbs.WC with its error's text.
type completion struct {
	verbs.WC
	Text string
}

type takeArgs struct {
	CQ    handle
	Count int
	Limit time.Duration
}

// takeCompletions returns what it has when its time ends, with an error.
var takeCompletions = define(func(n *node, args takeArgs) (taken []completion, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), args.Limit)
	defer cancel()
	wcs := make([]verbs.WC, args.Count)
	for len(taken) < args.Count {
		count, err := n.cq(args.CQ).Wait(ctx, wcs[len(taken):])
		if err != nil {
			return taken, err
		}
		for _, wc := range wcs[len(taken):][:count] {
			if wc.ID != damID {
				taken = append(taken, completion{wc, fmt.Sprint(wc.Err())})
			}
		}
	}
	return taken, nil
})

func (e *end) take(cq handle, count int) []completion {
	taken, err := takeCompletions(e.site, takeArgs{cq, count, patience})
	if err != nil {
		e.f.Helper()
		e.f.Fatalf("got %d of %d completions: %v", len(taken), count, err)
	}
	return taken
}

// expect takes count completions of one status, whose IDs rise from first.
func (e *end) expect(cq handle, first uint64, count int, status verbs.Status) []completion {
	e.f.Helper()
	taken := e.take(cq, count)
	for i, c := range taken {
		e.excuseLostNAK(c.Status, status)
		if e.f.cutShort(c.Status) && (status == verbs.StatusFlushed || byPeer(status)) && c.Op != verbs.OpRecv {
			c.Status = verbs.StatusFlushed
		}
		if e.f.target.iwarp() && byPeer(status) && c.Op != verbs.OpRecv {
			e.wantEnd(c, status)
			c.Status = status
		}
		if id := first + uint64(i); c.ID != id || c.Status != status {
			e.f.Fatalf("request %d completed with %v (%s), want request %d with %v", c.ID, c.Status, c.Text, id, status)
		}
		if status != verbs.StatusSuccess && status != verbs.StatusFlushed && e.f.target.software && c.Text == status.String() {
			e.f.Fatalf("request %d failed with %v, and gives no cause", c.ID, status)
		}
	}
	return taken
}

func (e *end) wantSend(id uint64, status verbs.Status) completion {
	e.f.Helper()
	return e.wantOwn(e.SendCQ, id, status)
}

func (e *end) wantRecv(id uint64, status verbs.Status) completion {
	e.f.Helper()
	return e.wantOwn(e.RecvCQ, id, status)
}

func (e *end) wantOwn(cq handle, id uint64, status verbs.Status) completion {
	e.f.Helper()
	c := e.expect(cq, id, 1, status)[0]
	equal(e.f, "the completion's QPN", c.QPN, e.Endpoint.QPN)
	return c
}

// wantNone checks that a CQ stays empty for a moment.
func (e *end) wantNone(cq handle) {
	if taken, err := takeCompletions(e.site, takeArgs{cq, 1, glance}); !errors.Is(err, context.DeadlineExceeded) {
		e.f.Helper()
		e.f.Fatalf("want no completion, got %+v and error %v", taken, err)
	}
}

var (
	queryPath  = define(func(n *node, qp handle) (verbs.Path, error) { return n.qp(qp).Path(), nil })
	queryState = define(func(n *node, qp handle) (verbs.State, error) { return n.qp(qp).State() })
)

func (e *end) state() verbs.State { return call(e.f, queryState, e.site, e.QP) }

func (e *end) wantState(want verbs.State) {
	e.f.Helper()
	if e.f.target.iwarp() && want == verbs.StateError { // which follows the end of the connection
		eventually(func() error {
			if e.state() != want {
				return verbs.ErrState
			}
			return nil
		})
	}
	equal(e.f, "the QP's state", e.state(), want)
}

type eventArgs struct {
	Type   verbs.EventType
	Object handle // zero for port 1
	Limit  time.Duration
}

// takeEvent keeps the events that it passes over, since two ends may share a device.
var takeEvent = define(func(n *node, args eventArgs) (none, error) {
	want := verbs.Event{Type: args.Type, QP: n.qp(args.Object), CQ: n.cq(args.Object), SRQ: lookup[*verbs.SRQ](n, args.Object)}
	if args.Object == 0 {
		want.Port = 1
	}
	ctx, cancel := context.WithTimeout(context.Background(), args.Limit)
	defer cancel()
	for !slices.Contains(n.events, want) {
		event, err := n.dev.NextEvent(ctx)
		if err != nil {
			return none{}, fmt.Errorf("no event %q, only %v: %w", args.Type, n.events, err)
		}
		n.events = append(n.events, event)
	}
	i := slices.Index(n.events, want)
	n.events = slices.Delete(n.events, i, i+1)
	return none{}, nil
})

var qpEvents = []verbs.EventType{verbs.EventQPAccessError, verbs.EventQPRequestError, verbs.EventEstablished, verbs.EventLastReceive}

func (e *end) wantEvent(typ verbs.EventType, object handle) {
	e.f.Helper()
	if e.f.differs(noQPEvents) && slices.Contains(qpEvents, typ) || e.f.differs(noLastReceive) && typ == verbs.EventLastReceive {
		e.wantNoEvent(typ, object)
		return
	}
	call(e.f, takeEvent, e.site, eventArgs{typ, object, patience})
}

func (e *end) wantNoEvent(typ verbs.EventType, object handle) {
	if _, err := takeEvent(e.site, eventArgs{typ, object, glance}); !errors.Is(err, context.DeadlineExceeded) {
		e.f.Helper()
		e.f.Fatalf("want no event %q, got one or the error %v", typ, err)
	}
}

// device stands for the whole device where a QP's counters are asked for.
const device handle = 0

var queryCounters = define(func(n *node, qp handle) (verbs.Counters, error) {
	if qp == device {
		return n.dev.Counters(), nil
	}
	return n.qp(qp).Counters(), nil
})

func (e *end) counter(qp handle, name string) uint64 {
	return call(e.f, queryCounters, e.site, qp)[name]
}

// awaitCounter waits for a counter to reach a value, since a drop can lag the
// sender's completion. A device without counters is given a moment instead.
func (e *end) awaitCounter(qp handle, name string, least uint64) {
	e.f.Helper()
	if !e.f.target.software {
		time.Sleep(10 * glance)
		return
	}
	e.f.must(eventually(func() error {
		if all := call(e.f, queryCounters, e.site, qp); all[name] < least {
			return fmt.Errorf("want %s to reach %d; the counters are %v", name, least, all)
		}
		return nil
	}))
}

// counts checks that an action raises one of the device's counters.
func (e *end) counts(name string, action func()) {
	e.f.Helper()
	before := e.counter(device, name)
	action()
	e.awaitCounter(device, name, before+1)
}
