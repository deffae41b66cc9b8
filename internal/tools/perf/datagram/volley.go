package datagram

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

var (
	errLost     = errors.New("a message was lost")
	errRoundEnd = errors.New("the round is over")
)

// A volley is a round of datagrams. When the client has sent them, it says how many in a
// note, and the server answers how many came.
//
// The flow: the timed loop runs on the caller's goroutine, and a referee on another. The referee
// watches done, and ends the loop through the carrier's context.
//
// The invariants: only the loop writes done and elapsed, and others read elapsed only after it.
type volley struct {
	spec.Plan
	carrier carrier
	x       *perftest.Exchange
	deck    deck
	batch   spec.Count
	samples *report.Histogram // Only the client of a ping-pong has one.

	// The timed loop sets these.
	done    atomic.Uint64 // It counts messages.
	elapsed time.Duration
}

// run runs a timed loop, which the referee can end with a cause. The referee must return
// when its context ends.
func (v *volley) run(ctx context.Context, loop func() error, referee func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer v.carrier.watch(ctx)()
	var refereeing sync.WaitGroup
	refereeing.Go(func() { stop(referee(ctx)) })
	defer refereeing.Wait()
	defer stop(nil)
	err := loop()
	if err != nil && !errors.Is(err, harness.ErrWrongData) {
		return harness.CauseOr(ctx, err)
	}
	return err
}

// awaitQuiet returns when the count has reached goal, or has stood still for a time.
func (v *volley) awaitQuiet(ctx context.Context, goal spec.Count, quiet time.Duration) {
	const looks = 20
	for seen, still := v.done.Load(), 0; spec.Count(seen) < goal && still < looks; still++ {
		select {
		case <-time.After(quiet / looks):
		case <-ctx.Done():
			return
		}
		if now := v.done.Load(); now != seen {
			seen, still = now, -1
		}
	}
}

// lead is the client's part.
func (v *volley) lead(ctx context.Context, loop func() error, patience time.Duration) (report.Flow, error) {
	err := v.run(ctx, loop, func(ctx context.Context) error {
		v.awaitQuiet(ctx, spec.Endless, patience)
		if v.samples == nil {
			return fmt.Errorf("nothing could be sent for %v: check that the link is up", patience)
		}
		return fmt.Errorf("%w after %d round trips, and nothing sends it again: measure latency on a path that does not drop", errLost, v.done.Load())
	})
	if err != nil {
		return report.Flow{}, err
	}
	sent := perftest.Note{Stage: perftest.StagePosted, Messages: spec.Count(v.done.Load()), Elapsed: v.elapsed}
	if err := v.x.Tell(sent); err != nil {
		return report.Flow{}, err
	}
	came, err := v.x.Hear(v.x.Ctx, perftest.StageChecked, 1)
	if err != nil {
		return report.Flow{}, err
	}
	return flowOf(sent, came[0])
}

// serve is the server's part. Its loop ends only with an error.
func (v *volley) serve(ctx context.Context, loop func() error) (report.Flow, error) {
	var sent []perftest.Note
	err := v.run(ctx, loop, func(ctx context.Context) (err error) {
		sent, err = v.x.Hear(ctx, perftest.StagePosted, 1)
		if err != nil {
			return err
		}
		v.awaitQuiet(ctx, sent[0].Messages, harness.Lateness)
		return errRoundEnd
	})
	if err != errRoundEnd {
		return report.Flow{}, err
	}
	came := perftest.Note{Stage: perftest.StageChecked, Messages: spec.Count(v.done.Load()), Elapsed: v.elapsed}
	if err := v.x.Tell(came); err != nil {
		return report.Flow{}, err
	}
	return flowOf(sent[0], came)
}

// flowOf takes the slower end's time, so that what waited in a queue does not raise the rate.
func flowOf(sent, came perftest.Note) (report.Flow, error) {
	if came.Messages > sent.Messages {
		return report.Flow{}, fmt.Errorf("%w: %d messages were sent, and %d came: the path duplicates them", harness.ErrWrongData, sent.Messages, came.Messages)
	}
	return report.Flow{Messages: sent.Messages, Lost: sent.Messages - came.Messages, Elapsed: max(sent.Elapsed, came.Elapsed)}, nil
}

func (v *volley) goesOn(sent spec.Count) bool {
	return sent < v.Messages && (v.Span == 0 || v.elapsed < v.Span)
}

// stream sends as fast as the carrier takes.
func (v *volley) stream() error {
	for start, sent := time.Now(), spec.Count(0); v.goesOn(sent); {
		n := min(v.batch, v.Messages-sent)
		if err := v.carrier.send(v.deck.deal(sent, n)); err != nil {
			return err
		}
		sent += n
		v.elapsed = time.Since(start)
		v.done.Store(uint64(sent))
	}
	return nil
}

// sink counts what comes, and times it from the first to the last.
func (v *volley) sink() error {
	var start time.Time
	for came := spec.Count(0); ; {
		n, _, err := v.take()
		if err != nil {
			return err
		}
		if came == 0 {
			start = time.Now()
		}
		came += n
		v.elapsed = time.Since(start)
		v.done.Store(uint64(came))
	}
}

// ping has one message in flight. A sample runs from one send to the next.
func (v *volley) ping() error {
	for start, sent := time.Now(), spec.Count(0); v.goesOn(sent); sent++ {
		if err := v.carrier.send(v.deck.deal(sent, 1)); err != nil {
			return err
		}
		if err := v.expect(sent); err != nil {
			return err
		}
		now := time.Since(start)
		v.samples.Record(now - v.elapsed)
		v.elapsed = now
		v.done.Store(uint64(sent + 1))
	}
	return nil
}

func (v *volley) echo() error {
	for came := spec.Count(0); ; came++ {
		if err := v.expect(came); err != nil {
			return err
		}
		v.done.Store(uint64(came + 1))
		if err := v.carrier.send(v.deck.deal(came, 1)); err != nil {
			return err
		}
	}
}

// expect waits for the message of that number.
func (v *volley) expect(number spec.Count) error {
	n, place, err := v.take()
	if err == nil && (n > 1 || place != number%deckSize) {
		return fmt.Errorf("%w: another message came in place of number %d: the path duplicates them", harness.ErrWrongData, number+1)
	}
	return err
}

// take waits for messages of this round, and checks them. It returns how many came, and the
// last one's place in the deck.
func (v *volley) take() (n, last spec.Count, err error) {
	for n == 0 {
		payloads, err := v.carrier.receive()
		if err != nil {
			return 0, 0, err
		}
		for _, payload := range payloads {
			place, current, err := v.deck.check(payload)
			if err != nil {
				return 0, 0, err
			}
			if current {
				n, last = n+1, place
			}
		}
	}
	return n, last, nil
}
