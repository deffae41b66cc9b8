package perf

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// team is the rounds that an end's threads run side by side. They share nothing but
// the link, which carries one message for all of them at each stage.
type team struct {
	x      *exchange
	rounds []*round
	// failed ends when a thread fails. Unlike the rounds' context it outlasts the peer,
	// whose last note may be unread.
	failed context.Context

	own  []note // each thread writes its own, and then counts itself in told
	told atomic.Int32

	hearing sync.Mutex // guards theirs, and reading the link
	theirs  []note
}

// play takes the rounds through their stages, with at most so many messages on each QP.
// It returns the number that the ends agreed on.
func (t *team) play(ctx context.Context, messages count) (count, error) {
	for _, r := range t.rounds {
		r.prepare()
	}
	if !t.x.weft {
		return messages, t.run(ctx, messages)
	}
	offers, err := t.x.swapCounts(stageReady, []count{messages})
	if err != nil {
		return 0, err
	}
	if messages = min(messages, offers[0].messages); messages == 0 {
		return 0, nil
	}
	if err := t.run(ctx, messages); err != nil {
		return 0, err
	}
	return messages, t.check(ctx)
}

func (t *team) run(ctx context.Context, messages count) error {
	t.own, t.failed = make([]note, len(t.rounds)), t.x.link.ctx
	for _, r := range t.rounds {
		r.ctx, r.messages = ctx, messages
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
	lost := make([]count, len(t.rounds))
	for i, r := range t.rounds {
		r.ctx = ctx
		if lost[i], err = r.check(); err != nil && len(t.rounds) > 1 {
			return fmt.Errorf("thread %d: %w", i+1, err)
		} else if err != nil {
			return err
		}
	}
	theirs, err := t.x.swapCounts(stageChecked, lost)
	for i, n := range theirs {
		r := t.rounds[i]
		r.own.lost, r.theirs.lost = min(n.messages, r.own.messages), lost[i]
	}
	return err
}

// tell sends the threads' notes once the last has given its own.
func (t *team) tell(thread int, n note) error {
	t.own[thread] = n
	if int(t.told.Add(1)) < len(t.rounds) {
		return nil
	}
	return t.x.link.write(notesMessage(t.own))
}

// pending reports whether the peer's notes have come. It never waits, since the peer may
// need this thread to go on before it sends them.
func (t *team) pending() bool {
	if !t.hearing.TryLock() {
		return false
	}
	defer t.hearing.Unlock()
	return t.theirs != nil || t.x.link.pending()
}

func (t *team) hear(thread int) (note, error) {
	t.hearing.Lock()
	defer t.hearing.Unlock()
	if t.theirs == nil {
		msg, err := t.x.link.readUnless(t.failed, len(t.rounds)*noteSize)
		if err == nil {
			t.theirs, err = parseNotes(msg, stagePosted)
		}
		if err != nil {
			return note{}, err
		}
	}
	return t.theirs[thread], nil
}
