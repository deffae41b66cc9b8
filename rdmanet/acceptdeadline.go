package rdmanet

import (
	"sync"
	"time"
)

// acceptDeadline is a listener's. The zero value never passes. It is safe for concurrent use.
type acceptDeadline struct {
	mu    sync.Mutex
	when  time.Time
	moved chan struct{}
}

// set moves the deadline. The zero time means never.
func (d *acceptDeadline) set(when time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.when = when
	if d.moved != nil {
		close(d.moved)
		d.moved = nil
	}
}

// watch reports whether the deadline has passed. If not, ask again when a channel is ready.
func (d *acceptDeadline) watch() (passed bool, due <-chan time.Time, moved <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.when.IsZero() {
		left := time.Until(d.when)
		if left <= 0 {
			return true, nil, nil
		}
		due = time.After(left)
	}
	if d.moved == nil {
		d.moved = make(chan struct{})
	}
	return false, due, d.moved
}
