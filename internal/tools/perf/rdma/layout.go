package rdma

import (
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// layout divides an end's region. Each QP has a local area, and an exposed one
// that the peer reaches or that takes its receives. Areas share no page, so a word
// that is being watched is never prefetched along with one being written. An area
// is a row of slots, each of which holds a message of the largest size.
type layout struct {
	header int // So many bytes come before a received message.
	stride int // Slots are this far apart.
	slots  int
	area   int
}

const (
	// maxSlots is under 256, so that the byte which marks a turn of write_lat is
	// never the zero of an empty slot.
	maxSlots = 128
	// slotBudget is the memory that --verify takes for each direction, unless the
	// messages are too large for that.
	slotBudget = 32 << 20
)

// newLayout uses only what both ends agree on.
func newLayout(o *spec.Options, largest, cycle int) layout {
	l := layout{slots: 1}
	if o.Connection == verbs.UD {
		l.header = verbs.GRHSize
	}
	l.stride = roundUp(l.header+largest, perftest.CacheLineSize)
	if o.Verify {
		least := 1
		if o.Test.Kind == spec.Latency {
			least = 2 // A sample lies between two posts.
		}
		l.slots = max(least, min(maxSlots, slotBudget/o.AllQPs()/l.stride))
	}
	l.area = roundUp(max(l.slots*l.stride, cycle), perftest.PageSize)
	return l
}

func (l layout) local(qp, slot int) int { return 2*qp*l.area + slot*l.stride }

func (l layout) exposed(qp, slot int) int { return l.local(qp, slot) + l.area }

func (l layout) total(qps int) int { return 2 * qps * l.area }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
