package ps

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/internal/inspect"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

// Top turns surveys into rates. The zero Top has seen none.
type Top struct {
	at      time.Time
	samples map[identity]sample
	rows    []row
	absent  []*inspect.Process // These have not answered.
	count   int                // So many processes were found.
}

// identity names a QP.
type identity struct {
	pid    sys.Process
	device int
	qp     provider.QPN
}

type sample struct {
	at       time.Time
	traffic  traffic
	sent     uint64
	received uint64
	packets  uint64
	sending  bool // Requests were outstanding.
	waiting  bool
}

type row struct {
	process *inspect.Process
	device  *inspect.Device
	qp      *inspect.QP // This is nil, like device, for a process that has none.
	rates   traffic
	rated   bool
	stuck   []string
}

// Update takes the next survey.
func (t *Top) Update(processes []*inspect.Process, now time.Time) {
	before := *t
	*t = Top{at: now, samples: map[identity]sample{}, count: len(processes)}
	for _, p := range processes {
		if p.Status != inspect.Running {
			t.absent = append(t.absent, p)
			continue
		}
		shown := len(t.rows)
		for i, d := range p.Devices {
			for j := range d.QPs {
				t.add(row{process: p, device: &p.Devices[i], qp: &d.QPs[j]}, before.samples)
			}
		}
		if len(t.rows) == shown {
			t.rows = append(t.rows, row{process: p})
		}
	}
	slices.SortStableFunc(t.rows, func(a, b row) int {
		return cmp.Or(
			cmp.Compare(min(len(b.stuck), 1), min(len(a.stuck), 1)),
			cmp.Compare(b.rates.in+b.rates.out, a.rates.in+a.rates.out),
			cmp.Compare(b.rates.requests, a.rates.requests),
		)
	})
}

func (t *Top) add(r row, samples map[identity]sample) {
	q := r.qp
	id := identity{r.process.PID, r.device.ID, q.Number}
	last, seen := samples[id]
	now := sample{
		at: r.process.Time, traffic: trafficOf(q.Counters),
		sent: q.Counters[queue.CountSent.String()], received: q.Counters[queue.CountReceived.String()],
		packets: q.Counters[queue.CountPacketsSent.String()] + q.Counters[queue.CountPacketsReceived.String()],
		sending: q.Sends.Used > 0, waiting: len(q.Waits) > 0,
	}
	switch {
	case q.Busy && seen: // Its counters are old, so the next rate spans both intervals.
		t.samples[id] = last
	case q.Busy:
	default:
		t.samples[id] = now
		r.rated = seen && now.at.After(last.at)
	}
	if r.rated {
		r.rates = now.traffic.since(last.traffic, now.at.Sub(last.at).Seconds())
		r.stuck = whyStuck(q, last, now)
	}
	t.rows = append(t.rows, r)
}

// whyStuck leaves out the waits of a QP that moves, since those come and go.
func whyStuck(q *inspect.QP, last, now sample) (reasons []string) {
	sendsStand := last.sending && now.sending && now.sent == last.sent
	receivesStand := last.waiting && now.received == last.received
	// New packets that complete nothing are those of a long message.
	midMessage := now.packets > last.packets && now.traffic.requests == last.traffic.requests && now.traffic.retransmits == last.traffic.retransmits
	for _, w := range q.Waits {
		lasts := sendsStand
		switch w.Reason {
		case queue.WaitsForSocket, queue.WaitsForAnswer, queue.WaitsForReads, queue.WaitsForFence:
			lasts = sendsStand && !midMessage
		case queue.WaitsForPost:
			lasts = receivesStand
		case queue.WaitsForPoll:
			lasts = receivesStand && now.sent == last.sent
		case queue.WaitsForOwnSlow:
			lasts = last.waiting && now.traffic.in == last.traffic.in && now.traffic.requests == last.traffic.requests
		case queue.WaitsForGone:
			lasts = true
		}
		if lasts {
			reasons = append(reasons, w.Text)
		}
	}
	switch {
	case q.State == provider.StateError.String():
		reasons = append(reasons, "has ended: "+q.LastError)
	case len(reasons) == 0 && sendsStand && q.Path == provider.PathKernel:
		reasons = append(reasons, "has sends that the device has not completed, or that are unsignalled or not yet polled")
	}
	return reasons
}

const topColumns = "%7s %-*s %-8s %-6s %8s %8s %6s %6s %5s %5s"

// HeaderLines is how many of a frame's lines are above the rows. The last has the columns' names.
const HeaderLines = 2

// Frame returns the lines of the latest survey. A wider one has room for longer names.
func (t *Top) Frame(width int) []string {
	const fixed, leastName, mostName = 68, 8, 15
	p, nameWidth := &page{width: width}, min(max(width-fixed, leastName), mostName)
	qps, stuck := 0, 0
	for _, r := range t.rows {
		if r.qp != nil {
			qps++
		}
		if len(r.stuck) > 0 && r.qp.State != provider.StateError.String() {
			stuck++
		}
	}
	p.row("weft top  %s  %s, %s, %d stuck", t.at.Format(time.TimeOnly), plural(t.count, "process", "processes"), plural(qps, "QP", "QPs"), stuck)
	p.row(topColumns, "PID", nameWidth, "NAME", "QP", "PATH", "IN/s", "OUT/s", "OPS/s", "RETX/s", "RNR/s", "SENDS")
	if t.count == 0 {
		p.say(0, nobody)
	}
	for _, process := range t.absent {
		p.say(0, heading(process))
	}
	for _, r := range t.rows {
		p.topRow(r, nameWidth)
	}
	return p.lines
}

func (p *page) topRow(r row, nameWidth int) {
	const indent = 8
	pid, name := fmt.Sprint(r.process.PID), cell(r.process.Name, nameWidth)
	q := r.qp
	if q == nil {
		what := "no QPs"
		if slices.ContainsFunc(r.process.Devices, func(d inspect.Device) bool { return d.Busy }) {
			what = "busy"
		}
		p.row("%7s %-*s %s", pid, nameWidth, name, what)
		return
	}
	path := cell(string(q.Path), 6)
	if q.State != provider.StateRTS.String() {
		path = stateText(q)
	}
	rate := func(text string) string {
		if !r.rated {
			return "-"
		}
		return text
	}
	counted := func(text string) string {
		if r.device.Kernel { // It keeps its packets to itself.
			return "-"
		}
		return rate(text)
	}
	p.row(topColumns, pid, nameWidth, name, fmt.Sprintf("%#x", q.Number), path,
		rate(bytesText(r.rates.in)), rate(bytesText(r.rates.out)), rate(countText(r.rates.requests)),
		counted(countText(r.rates.retransmits)), counted(countText(r.rates.rnrWaits)), fmt.Sprint(q.Sends.Used))
	for _, reason := range r.stuck {
		p.say(indent, reason)
	}
}
