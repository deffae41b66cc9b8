package progress

import (
	"time"

	"github.com/weft/weft/internal/clock"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// passive leaves all work to the goroutine.
type passive struct {
	sources
	woken chan struct{}
	timer clock.Timer
}

// NewPassive returns a driver for a clock that may be virtual. It needs nothing of the system,
// never spins, and sleeps briefly in an empty poll, since such time passes only while all sleep.
func NewPassive(c clock.Clock) Driver {
	p := &passive{sources: sources{clock: c}, woken: make(chan struct{}, 1)}
	p.timer = c.AfterFunc(time.Hour, p.Wake)
	p.timer.Stop()
	return p
}

func (p *passive) Start(all ...Source) { p.start(all, p.round) }

func (p *passive) Stop() {
	p.stop(p.Wake)
	p.timer.Stop()
}

func (p *passive) Wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *passive) round() {
	due := p.tend(p.clock.Now())
	if p.serve() {
		return
	}
	if at := min(due, p.earliest(Source.Sleep)); at == clock.Never {
		p.timer.Stop()
	} else {
		p.timer.Reset(at - p.clock.Now())
	}
	<-p.woken
}

// Poll lets a microsecond pass at first, and up to a millisecond if polls stay empty.
func (p *passive) Poll(poller *Poller, _ int) *queue.Responder {
	if poller.CQ.Pending() == 0 {
		p.clock.Sleep(time.Microsecond << min(poller.empty.Add(1)/8, 10))
	}
	return nil
}

func (p *passive) Glance(*Poller, bool)             { p.clock.Sleep(10 * time.Microsecond) }
func (*passive) HandOver()                          {}
func (*passive) Lease(*Poller) provider.Lease       { return nil }
func (*passive) Serve(func() bool) provider.Sleeper { return nil }
