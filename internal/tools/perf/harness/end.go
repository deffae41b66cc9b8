// Package harness is what the verbs tests and the datagram tests of weft perf share: an end that
// meets its peer, the plan for each size, and the data that they send.
//
// The flow: Dial or Serve makes a connection. Run says hello on it, and calls the test's
// Converse, which calls Measure for each size.
//
// The invariants: Converse's context ends when the peer has gone, so no timed loop outlives it
// for long. The exchange's own context outlasts the peer, whose last message may be unread.
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// These bound the waits of the timed loops.
const (
	StallTimeout = 30 * time.Second
	// Lateness is how long a message that may be lost may trail the note that counts it.
	Lateness = 200 * time.Millisecond
	// PartingGrace is how long a timed loop goes on after perftest has hung up.
	// Its write_lat hangs up without a word, while its last write may be unseen.
	PartingGrace = 250 * time.Millisecond

	// Waits grow with the work, at rates that no working path falls below.
	slowestBytesPerSecond    = 1e6
	slowestMessagesPerSecond = 100
	longestWait              = 365 * 24 * time.Hour
)

// End is the server or the client of a test.
type End struct {
	Opts        *spec.Options
	Role        spec.Role
	Out         report.Printer
	Meter       report.Meter
	LossTimeout time.Duration // A ping-pong that is silent for this long has lost a message.
	WarmUp      int           // No warm-up has more messages.
	Rounds      uint64        // Both ends count the rounds, and derive each one's data from its number.

	// The test sets these before Run.
	Dev      *verbs.Device               // It is nil with --kernel.
	Info     verbs.DeviceInfo            // It describes Dev. With --kernel it has only the interface's name.
	MTU      verbs.MTU                   // This end offers no more.
	Converse func(context.Context) error // It runs the test, after the hello.

	Exchange *perftest.Exchange // Run sets it.
}

// NewEnd returns an end that shares o with its caller.
func NewEnd(o *spec.Options, r spec.Role, out report.Output) *End {
	return &End{
		Opts: o, Role: r, Out: report.Printer{Output: out, Opts: o, Role: r},
		Meter: report.Meter{Interval: time.Second}, LossTimeout: 5 * time.Second, WarmUp: 1000,
	}
}

// OpenDevice opens the device of -d, unless the end has one, and describes it.
func (e *End) OpenDevice() (err error) {
	if e.Dev == nil {
		e.Dev, err = verbs.Open(e.Opts.Device)
	}
	if err == nil {
		e.Info, err = e.Dev.Info()
	}
	return err
}

// Close closes the device, and with it all that the test made there.
func (e *End) Close() { e.Dev.Close() }

// Run runs the test with the peer on conn, and closes conn.
func (e *End) Run(ctx context.Context, conn perftest.Channel) error {
	x := perftest.NewExchange(ctx, conn, e.Opts, e.Role)
	defer x.Close()
	e.Exchange = x
	loops, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if err := x.Hello(e.MTU); err != nil {
		return CauseOr(ctx, err)
	}
	if x.Version > perftest.NewestVersion {
		fmt.Fprintf(e.Out.Notices, "The %v is perftest %v, and the newest that Weft knows is %v: if the test fails, use that\n", e.Role.Other(), x.Version, perftest.NewestVersion)
	}
	grace := PartingGrace
	if x.Weft {
		grace = 0
	}
	go func() {
		<-x.Gone
		select {
		case <-time.After(grace):
			stop(perftest.ErrPeerGone)
		case <-loops.Done():
		}
	}()

	err := e.Converse(loops)
	if errors.Is(err, verbs.StatusRetryExceeded) || errors.Is(err, verbs.StatusFlushed) || errors.Is(err, verbs.StatusLocalQPOperation) {
		// The device may learn of the peer's death first, and explains it less well.
		select {
		case <-loops.Done():
		case <-time.After(2 * PartingGrace):
		}
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.As(err, new(*verbs.CompletionError)) && loops.Err() != nil {
		return perftest.ErrPeerGone
	}
	return err
}

// Measure plays a warm-up of at most so many messages, and then the test for one size.
func (e *End) Measure(size int, warmUp spec.Count, play func(spec.Plan) (report.Result, error)) (report.Result, error) {
	o := e.Opts
	test := spec.Plan{Size: size, Messages: spec.Count(o.Iterations), Span: o.Duration, Period: o.Period()}
	if o.Duration > 0 {
		test.Messages = spec.Endless
	}
	if warmUp > 0 {
		if _, err := play(spec.Plan{Size: size, Messages: min(test.Messages, warmUp)}); err != nil {
			return report.Result{}, err
		}
	}
	defer e.Meter.Start(e.Out.Progress, test, o.AllQPs())()
	return play(test)
}

// Patience is the longest that an end waits for its peer to finish a size. The
// options of a perftest peer are unknown, so there TCP's keep-alive is the bound.
func (e *End) Patience(size int) time.Duration {
	o := e.Opts
	switch {
	case !e.Exchange.Weft:
		return longestWait
	case o.Duration > 0:
		return perftest.SetUpTimeout + o.Duration + Slowest(float64(o.TxDepth*o.AllQPs()), size)
	}
	paced := time.Duration(min(float64(o.Iterations)*float64(o.Period()), float64(longestWait)))
	return perftest.SetUpTimeout + paced + Slowest(float64(o.Iterations)*float64(o.AllQPs()), size)
}

// Slowest is the longest that so many messages of a size may take.
func Slowest(messages float64, size int) time.Duration {
	seconds := messages * (1.0/slowestMessagesPerSecond + float64(size)/slowestBytesPerSecond)
	return time.Duration(min(seconds, longestWait.Seconds()) * float64(time.Second))
}

// CauseOr prefers the reason why ctx ended, if it has.
func CauseOr(ctx context.Context, err error) error { return cmp.Or(context.Cause(ctx), err) }
