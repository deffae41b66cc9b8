package ibcm

import (
	"container/heap"
	"slices"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// timer is a connection's one deadline.
type timer struct {
	due   time.Time
	place int // This is its place in the heap, from 1.

	// Of a message that waits for its answer.
	first, giveUp time.Time
	interval      time.Duration
}

// timers is a heap of connections, soonest first.
type timers []*Conn

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].timer.due.Before(t[j].timer.due) }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timer.place, t[j].timer.place = i+1, j+1
}

func (t *timers) Push(c any) {
	*t = append(*t, c.(*Conn))
	c.(*Conn).timer.place = len(*t)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	c := (*t)[last]
	*t = slices.Delete(*t, last, last+1)
	c.timer.place = 0
	return c
}

func (t *timers) set(c *Conn, due time.Time) {
	t.clear(c)
	c.timer.due = due
	heap.Push(t, c)
}

func (t *timers) clear(c *Conn) {
	if c.timer.place > 0 {
		heap.Remove(t, c.timer.place-1)
	}
}

// Deadline returns when to call Tick, or the zero time if there is no need.
func (e *Engine) Deadline() time.Time {
	if len(e.timers) == 0 {
		return time.Time{}
	}
	return e.timers[0].timer.due
}

// Tick does what is due.
func (e *Engine) Tick(now time.Time) {
	for len(e.timers) > 0 && !e.Deadline().After(now) {
		switch c := e.timers[0]; {
		case c.state == ended:
			e.forget(c)
		case c.state == established:
			e.probe(now, c)
		case now.Sub(c.timer.due) > overslept:
			e.resume(now, c)
		case c.state == reqReceived:
			e.fail(now, c, c.refusal(mad.ReasonTimeout, nil), provider.Errorf(provider.ErrDisconnected, "the request was left undecided for %v, and has been rejected", e.atLeast(DecisionTime)))
		case now.Before(c.timer.giveUp):
			e.repeat(now, c)
		case c.state == dreqSent:
			e.fail(now, c, nil, provider.Errorf(provider.ErrDisconnected, "this end has disconnected, and the peer does not answer"))
		case e.host.Presence(c) == Alive:
			c.timer.giveUp = now.Add(Patience)
			e.repeat(now, c)
		default:
			e.fail(now, c, c.refusal(mad.ReasonTimeout, nil), c.silence(now))
		}
	}
}

// overslept is how late a tick shows that this process was stopped or starved.
const overslept = time.Second

// resume starts a wait anew, since the answer may lie unread.
func (e *Engine) resume(now time.Time, c *Conn) {
	if c.state == reqReceived {
		e.timers.set(c, now.Add(e.atLeast(DecisionTime)))
		return
	}
	e.ask(now, c, c.state, c.last)
}

func (e *Engine) atLeast(wait time.Duration) time.Duration { return max(wait, e.Floor) }

func (c *Conn) silence(now time.Time) error {
	const hint = "is the program running there, and is UDP port 4791 open both ways?"
	return provider.Errorf(provider.ErrNoAnswer, "no answer from %v in %v: %s", c.Peer.Remote, now.Sub(c.timer.first).Round(time.Second), hint)
}

// ask sends a message, and repeats it until it is answered.
func (e *Engine) ask(now time.Time, c *Conn, s state, m mad.Message) {
	c.state, c.last = s, m
	c.timer.first, c.timer.interval = now, firstRetry
	c.timer.giveUp = now.Add(e.atLeast(Patience))
	e.repeat(now, c)
}

func (e *Engine) repeat(now time.Time, c *Conn) {
	e.send(c, c.last)
	e.timers.set(c, now.Add(min(c.timer.interval, c.timer.giveUp.Sub(now))))
	c.timer.interval = min(2*c.timer.interval, slowestRetry)
}

// delayCode is the time that an MRA asks for, 8.6 s. Each repetition earns another,
// and Linux repeats 15 times, which outlasts DecisionTime.
const delayCode = 21

func (c *Conn) delay(about mad.Subject) *mad.MRA {
	return &mad.MRA{IDs: c.ids, About: about, Timeout: delayCode}
}

// receiveMRA extends the patience. The repetitions go on, since nothing else would
// make up for a lost REJ.
func (e *Engine) receiveMRA(now time.Time, from Peer, tid mad.TID, m *mad.MRA) {
	c := e.find(from, m.IDs)
	switch {
	case m.About == mad.AboutOther && (c == nil || c.state == ended): // It is a keep-alive.
		e.reply(from, tid, &mad.REJ{IDs: swap(m.IDs), About: mad.AboutOther, Reason: mad.ReasonInvalidID})
		return
	case c == nil:
		return
	case c.state == reqSent && m.About == mad.AboutREQ:
		c.ids.Receiver = m.Sender
	case c.state != repSent || m.About != mad.AboutREP:
		return
	}
	wait := max(Patience, provider.Timeout(m.Timeout).Duration())
	c.timer.giveUp = now.Add(min(e.atLeast(wait), e.atLeast(MaxPatience)-now.Sub(c.timer.first)))
}
