package perf

import "context"

// setUp makes each thread's queues, and connects them to the peer's.
func (e *end) setUp(ctx context.Context, l layout) error {
	o := e.opts
	e.tuning.grants = e.tuning.credits && !e.x.weft
	e.crowded = o.Threads > cores()
	for range o.Threads {
		q, err := newQueues(e.dev, o, e.role, e.tuning, l)
		if err == nil && !o.CM {
			err = q.createQPs()
		}
		if err != nil {
			return err
		}
		e.threads = append(e.threads, q)
	}
	if o.CM {
		if err := e.connectLanes(ctx); err != nil {
			return err
		}
	}
	var own []key
	for _, q := range e.threads {
		own = append(own, q.keys()...)
	}
	return e.x.setUp(own, func(theirs []key) error {
		e.theirs = theirs
		for i, q := range e.threads {
			if err := q.connect(ctx, theirs[i*o.QPs:][:o.QPs], e.x.mtu); err != nil {
				return err
			}
		}
		return nil
	})
}

// lanes yields the lanes of all threads, each with its queues.
func (e *end) lanes(yield func(*queues, *lane) bool) {
	for _, q := range e.threads {
		for i := range q.lanes {
			if !yield(q, &q.lanes[i]) {
				return
			}
		}
	}
}
