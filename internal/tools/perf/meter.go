package perf

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	meterInterval = time.Second
	clearLine     = "\r\x1b[K"
)

// meter keeps a line of progress on a terminal. It asks the timed loops for their counts
// through halt, so they pay nothing in between. A nil meter does nothing.
type meter struct {
	out     io.Writer
	plan    plan
	qps     int
	start   time.Time
	quit    chan struct{}
	drawing sync.WaitGroup

	mu     sync.Mutex
	rounds []*round
	live   *atomic.Uint64 // in place of rounds, a count that is always current
	before count          // the messages of earlier rounds
}

func (e *end) startMeter(p plan) *meter {
	if e.out.Progress == nil {
		return nil
	}
	m := &meter{out: e.out.Progress, plan: p, qps: e.opts.allQPs(), start: time.Now(), quit: make(chan struct{})}
	m.drawing.Go(func() { m.draw(e.meterInterval) })
	return m
}

func (m *meter) watch(t *team, before count) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.rounds, m.before = t.rounds, before
	}
}

func (m *meter) follow(live *atomic.Uint64) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.live = live
	}
}

// stop leaves the line empty.
func (m *meter) stop() {
	if m != nil {
		close(m.quit)
		m.drawing.Wait()
	}
}

func (m *meter) draw(interval time.Duration) {
	drawn := false
	// The loops have the last tenth of each interval to answer.
	for m.pause(interval * 9 / 10) {
		m.ask()
		if !m.pause(interval / 10) {
			break
		}
		fmt.Fprint(m.out, clearLine+m.line(time.Since(m.start), m.ask()))
		drawn = true
	}
	if drawn {
		fmt.Fprint(m.out, clearLine)
	}
}

func (m *meter) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-m.quit:
		return false
	}
}

// ask has the loops count their messages, and returns the sum of their last answers.
func (m *meter) ask() count {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.live != nil {
		return count(m.live.Load())
	}
	done := m.before
	for _, r := range m.rounds {
		done += count(r.done.Load())
		r.halt.Store(true)
	}
	return done
}

// line has no count at the target of one-sided requests, which sees none.
func (m *meter) line(elapsed time.Duration, done count) string {
	line := fmt.Sprintf(" %d bytes: %v", m.plan.size, elapsed.Round(time.Second))
	if m.plan.span > 0 {
		line += fmt.Sprintf(" of %v", m.plan.span)
	} else if done > 0 {
		line += fmt.Sprintf(", %d%%", 100*done/(m.plan.messages*count(m.qps)))
	}
	if done > 0 {
		line += fmt.Sprintf(", %d messages", done)
	}
	return line
}
