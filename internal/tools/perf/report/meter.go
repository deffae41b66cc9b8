package report

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// Meter keeps a line of progress on a terminal. Its goroutine asks the timed loops for their
// counts, so they pay nothing in between.
type Meter struct {
	Interval time.Duration
	ask      atomic.Pointer[func() spec.Count]
}

// Follow names the function that counts the messages so far. A call may give a stale count,
// if it has the loops renew that for the next.
func (m *Meter) Follow(ask func() spec.Count) { m.ask.Store(&ask) }

// Start draws on the terminal, if there is one, until stop is called. That leaves the line empty.
func (m *Meter) Start(terminal io.Writer, p spec.Plan, qps int) (stop func()) {
	if terminal == nil {
		return func() {}
	}
	m.Follow(func() spec.Count { return 0 })
	quit := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { m.draw(terminal, p, qps, quit) })
	return func() {
		close(quit)
		drawing.Wait()
	}
}

func (m *Meter) draw(terminal io.Writer, p spec.Plan, qps int, quit <-chan struct{}) {
	const clearLine = "\r\x1b[K"
	start, drawn := time.Now(), false
	// The loops have the last tenth of each interval to answer.
	for pause(m.Interval*9/10, quit) {
		(*m.ask.Load())()
		if !pause(m.Interval/10, quit) {
			break
		}
		fmt.Fprint(terminal, clearLine+progressLine(p, qps, time.Since(start), (*m.ask.Load())()))
		drawn = true
	}
	if drawn {
		fmt.Fprint(terminal, clearLine)
	}
}

func pause(d time.Duration, quit <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-quit:
		return false
	}
}

// progressLine has no count at the target of one-sided requests, which sees none.
func progressLine(p spec.Plan, qps int, elapsed time.Duration, done spec.Count) string {
	line := fmt.Sprintf(" %d bytes: %v", p.Size, elapsed.Round(time.Second))
	if p.Span > 0 {
		line += fmt.Sprintf(" of %v", p.Span)
	} else if done > 0 {
		line += fmt.Sprintf(", %d%%", 100*done/(p.Messages*spec.Count(qps)))
	}
	if done > 0 {
		line += fmt.Sprintf(", %d messages", done)
	}
	return line
}
