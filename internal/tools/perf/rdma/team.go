package rdma

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// team is the rounds that an end's threads run side by side.
//
// The flow: the end's goroutine prepares the rounds, starts a goroutine for each if there are
// several, waits for them, and checks what landed.
//
// The invariants: the threads share nothing but the exchange, which carries one message for all of
// them at each stage. Other goroutines touch only a round's atomics.
type team struct {
	x      *perftest.Exchange
	rounds []*round
	// failed ends when a thread fails. Unlike the rounds' context it outlasts the peer,
	// whose last note may be unread.
	failed context.Context

	own  []perftest.Note // Each thread writes its own, and then counts itself in told.
	told atomic.Int32

	hearing sync.Mutex // It guards theirs, and reading from the exchange.
	theirs  []perftest.Note
}

// play takes the rounds through their stages, with at most so many messages on each QP.
// It returns the number that the ends agreed on.
func (t *team) play(ctx context.Context, messages spec.Count) (spec.Count, error) {
	for _, r := range t.rounds {
		r.checker().prepare(t.x.Weft)
	}
	if !t.x.Weft {
		return messages, t.run(ctx, messages)
	}
	offers, err := t.x.SwapCounts(perftest.StageReady, messages)
	if err != nil {
		return 0, err
	}
	messages = min(messages, offers[0].Messages)
	if messages == 0 {
		return 0, nil
	}
	if err := t.run(ctx, messages); err != nil {
		return 0, err
	}
	return messages, t.check(ctx)
}

func (t *team) run(ctx context.Context, messages spec.Count) error {
	t.own, t.failed = make([]perftest.Note, len(t.rounds)), t.x.Ctx
	for _, r := range t.rounds {
		r.ctx, r.Messages = ctx, messages
	}
	if len(t.rounds) == 1 {
		return t.rounds[0].run()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	failed, fail := context.WithCancelCause(t.failed)
	defer fail(nil)
	t.failed = failed
	// One start for all, so that a thread's wait for a core lowers the rate.
	start := time.Now()
	var threads sync.WaitGroup
	for _, r := range t.rounds {
		r.ctx, r.start = ctx, start
		threads.Go(func() {
			if err := r.run(); err != nil {
				fail(err)
				stop(err)
			}
		})
	}
	threads.Wait()
	return context.Cause(failed)
}

// check looks at what landed, and trades the counts of what did not.
func (t *team) check(ctx context.Context) (err error) {
	lost := make([]spec.Count, len(t.rounds))
	for i, r := range t.rounds {
		lost[i], err = r.checker().check(ctx, r.theirs.Messages)
		if err != nil && len(t.rounds) > 1 {
			return fmt.Errorf("thread %d: %w", i+1, err)
		} else if err != nil {
			return err
		}
		if r.heard && r.opts.Test.Verb == spec.Send {
			lost[i] = r.theirs.Messages - r.received
		}
	}
	theirs, err := t.x.SwapCounts(perftest.StageChecked, lost...)
	for i, n := range theirs {
		r := t.rounds[i]
		r.own.Lost, r.theirs.Lost = min(n.Messages, r.own.Messages), lost[i]
	}
	return err
}

// tell sends the threads' notes once the last has given its own.
func (t *team) tell(thread int, n perftest.Note) error {
	t.own[thread] = n
	if int(t.told.Add(1)) < len(t.rounds) {
		return nil
	}
	return t.x.Tell(t.own...)
}

// pending reports whether the peer's notes have come. It never waits, since the peer may
// need this thread to go on before it sends them.
func (t *team) pending() bool {
	if !t.hearing.TryLock() {
		return false
	}
	defer t.hearing.Unlock()
	return t.theirs != nil || t.x.Pending()
}

func (t *team) hear(thread int) (perftest.Note, error) {
	t.hearing.Lock()
	defer t.hearing.Unlock()
	if t.theirs == nil {
		notes, err := t.x.Hear(t.failed, perftest.StagePosted, len(t.rounds))
		if err != nil {
			return perftest.Note{}, err
		}
		t.theirs = notes
	}
	return t.theirs[thread], nil
}

// progress has the loops count their messages, and returns the sum of their last answers.
func (t *team) progress() (done spec.Count) {
	for _, r := range t.rounds {
		done += spec.Count(r.done.Load())
		r.halt.Store(true)
	}
	return done
}

// flows returns each thread's flows, by the role that posted them.
func (t *team) flows() [][2]report.Flow {
	flows := make([][2]report.Flow, len(t.rounds))
	for i, r := range t.rounds {
		flows[i][r.role], flows[i][r.role.Other()] = r.own, r.theirs
	}
	return flows
}
