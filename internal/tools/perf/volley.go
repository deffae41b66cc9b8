package perf

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errLost     = errors.New("a message was lost")
	errRoundEnd = errors.New("the round is over")
)

// A volley is a round of datagrams. When the client has sent them, it says how many over the
// link, and the server answers how many came.
type volley struct {
	plan
	carrier carrier
	link    *link
	deck    deck
	batch   count
	samples *histogram // at the client of a ping-pong

	// The timed loop sets these.
	done    atomic.Uint64 // messages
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
	if err != nil && !errors.Is(err, errWrongData) {
		return causeOr(ctx, err)
	}
	return err
}

// awaitQuiet returns when the count has reached goal, or has stood still for a time.
func (v *volley) awaitQuiet(ctx context.Context, goal count, quiet time.Duration) {
	const looks = 20
	for seen, still := v.done.Load(), 0; count(seen) < goal && still < looks; still++ {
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
func (v *volley) lead(ctx context.Context, loop func() error, patience time.Duration) (flow, error) {
	err := v.run(ctx, loop, func(ctx context.Context) error {
		v.awaitQuiet(ctx, endless, patience)
		if v.samples == nil {
			return fmt.Errorf("nothing could be sent for %v: check that the link is up", patience)
		}
		return fmt.Errorf("%w after %d round trips, and nothing sends it again: measure latency on a path that does not drop", errLost, v.done.Load())
	})
	if err != nil {
		return flow{}, err
	}
	sent := note{stage: stagePosted, messages: count(v.done.Load()), elapsed: v.elapsed}
	if err := v.link.write(sent.message()); err != nil {
		return flow{}, err
	}
	came, err := v.hear(v.link.ctx, stageChecked)
	if err != nil {
		return flow{}, err
	}
	return flowOf(sent, came)
}

// serve is the server's part. Its loop ends only with an error.
func (v *volley) serve(ctx context.Context, loop func() error) (flow, error) {
	var sent note
	err := v.run(ctx, loop, func(ctx context.Context) (err error) {
		if sent, err = v.hear(ctx, stagePosted); err != nil {
			return err
		}
		v.awaitQuiet(ctx, sent.messages, lateness)
		return errRoundEnd
	})
	if err != errRoundEnd {
		return flow{}, err
	}
	came := note{stage: stageChecked, messages: count(v.done.Load()), elapsed: v.elapsed}
	if err := v.link.write(came.message()); err != nil {
		return flow{}, err
	}
	return flowOf(sent, came)
}

func (v *volley) hear(ctx context.Context, want stage) (note, error) {
	msg, err := v.link.readUnless(ctx, noteSize)
	if err != nil {
		return note{}, err
	}
	return parseNote(msg, want)
}

// flowOf takes the slower end's time, so that what waited in a queue does not raise the rate.
func flowOf(sent, came note) (flow, error) {
	if came.messages > sent.messages {
		return flow{}, fmt.Errorf("%w: %d messages were sent, and %d came: the path duplicates them", errWrongData, sent.messages, came.messages)
	}
	return flow{messages: sent.messages, lost: sent.messages - came.messages, elapsed: max(sent.elapsed, came.elapsed)}, nil
}
