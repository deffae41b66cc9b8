package perf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weft/weft/verbs"
)

// Output is where a test writes.
type Output struct {
	Results  io.Writer // the table or the JSON document
	Notices  io.Writer // all else
	Progress io.Writer // a terminal, or nil
}

// end is the server or the client of a test.
type end struct {
	opts          *Options
	role          role
	out           Output
	lossTimeout   time.Duration
	meterInterval time.Duration
	warmUp        int // messages

	dev    *verbs.Device
	device string
	mtu    verbs.MTU // the most that this end offers
	tuning tuning

	managed *managed // with -R
	carrier carrier  // in a test of datagrams
	x       *exchange
	threads []*queues
	crowded bool // they outnumber the cores
	theirs  []key
	rounds  uint64
	results []result
}

// openEnd finds all that can be wrong with the options before a peer is involved.
// The caller closes the end.
func openEnd(o Options, r role, out Output) (*end, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	e := &end{opts: &o, role: r, out: out, lossTimeout: lossTimeout, meterInterval: meterInterval, warmUp: warmUpMessages}
	if o.Test.Datagrams() {
		return e, e.openCarrier()
	}
	if o.CM && o.Device == "" {
		return e, nil // the route will choose one
	}
	var err error
	if e.dev, err = verbs.Open(o.Device); err != nil {
		return nil, err
	}
	if err := e.fitDevice(); err != nil {
		e.dev.Close()
		return nil, err
	}
	return e, nil
}

func (e *end) close() {
	if e.carrier != nil {
		e.carrier.close()
	}
	e.dev.Close()
}

// partingGrace is how long a timed loop goes on after perftest has hung up.
// Its write_lat hangs up without a word, while its last write may be unseen.
const partingGrace = 250 * time.Millisecond

// run runs the test with the peer on conn, and closes conn.
func (e *end) run(ctx context.Context, conn channel) error {
	link := newLink(ctx, conn)
	defer link.close()
	loops, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	e.x = &exchange{link: link, opts: e.opts, role: e.role}
	if err := e.x.hello(e.mtu); err != nil {
		return causeOr(ctx, err)
	}
	if e.x.version > newestVersion {
		fmt.Fprintf(e.out.Notices, "The %v is perftest %v, and the newest that Weft knows is %v: if the test fails, use that\n", e.role.other(), e.x.version, newestVersion)
	}
	grace := partingGrace
	if e.x.weft {
		grace = 0
	}
	go func() {
		<-link.gone
		select {
		case <-time.After(grace):
			stop(errPeerGone)
		case <-loops.Done():
		}
	}()

	err := e.converse(loops)
	if err == nil && e.opts.CM && e.role == client && !e.x.weft {
		e.managed.linger()
	}
	if errors.Is(err, verbs.StatusRetryExceeded) || errors.Is(err, verbs.StatusFlushed) || errors.Is(err, verbs.StatusLocalQPOperation) {
		// The device may learn of the peer's death first, and explains it less well.
		select {
		case <-loops.Done():
		case <-time.After(2 * partingGrace):
		}
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.As(err, new(*verbs.CompletionError)) && loops.Err() != nil {
		return errPeerGone
	}
	return err
}

func (e *end) converse(ctx context.Context) error {
	o, x := e.opts, e.x
	if o.Test.Datagrams() {
		return e.converseInDatagrams(ctx)
	}
	sizes, err := o.sizes(x.mtu)
	if err != nil {
		return err
	}
	largest := sizes[len(sizes)-1]
	if err := e.setUp(ctx, newLayout(o, largest, x.cycle)); err != nil {
		return err
	}
	if err := e.print(e.tableHead(e.settings(), e.addresses())); err != nil {
		return err
	}

	x.link.timeout = e.patience(largest)
	var last result
	measure := func(size int) (_ report, err error) {
		last, err = e.measure(ctx, size)
		return last.flows[e.role].report(size, o.Gbits), err
	}
	if err := x.play(sizes, measure, func(theirs *report) error { return e.show(last, theirs) }); err != nil {
		return err
	}
	return e.finish()
}

func (e *end) finish() error {
	if e.opts.JSON {
		return e.writeJSON()
	}
	return e.print(rule)
}

// show prints a result. Only a perftest peer's report adds anything to it.
func (e *end) show(res result, theirs *report) (err error) {
	if theirs != nil && !e.x.weft {
		if res.flows[e.role.other()], err = theirs.flow(); err != nil {
			return err
		}
		if res.size == 0 {
			res.size = int(theirs.size)
		}
	}
	if e.opts.Test.Kind == Latency && res.latencies == nil {
		return nil
	}
	e.results = append(e.results, res)
	if err := e.print(e.tableRows(res)); err != nil {
		return err
	}
	if rate := res.flows[e.role].rate(); e.role == client && float64(rate) < 0.9*float64(e.opts.Rate) {
		fmt.Fprintf(e.out.Notices, "Only %.0f of the %d requests a second were made: the latencies include the backlog, and grow with the length of the run\n", rate, e.opts.Rate)
	}
	for from, f := range res.flows {
		if f.lost > 0 {
			fmt.Fprintf(e.out.Notices, "%d of the %v's %d messages of %d bytes were lost, as %v allows; the rates count only those that arrived\n",
				f.lost, role(from), f.messages, res.size, e.opts.service())
		}
	}
	return nil
}

// print writes part of the table, unless JSON replaces it.
func (e *end) print(text string) error {
	if e.opts.JSON {
		return nil
	}
	_, err := io.WriteString(e.out.Results, text)
	return err
}

// path is the way to the peer. A UD QP can only name its way to this host.
func (e *end) path() verbs.Path {
	if e.carrier != nil {
		return e.carrier.path()
	}
	path := e.threads[0].lanes[0].qp.Path()
	if path == verbs.PathShm && e.opts.Connection == verbs.UD && !isLocal(e.theirs[0].gid) {
		return verbs.PathRoCE
	}
	return path
}

func isLocal(gid verbs.GID) bool {
	devices, _ := verbs.Devices() // one is open, so they can be listed
	return slices.ContainsFunc(devices, func(d verbs.DeviceInfo) bool { return slices.Contains(d.Ports[0].GIDs, gid) })
}
