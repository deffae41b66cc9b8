package rdma

import (
	"encoding/binary"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// A sample is the time from one post to the next. Reading the clock just after a
// post, and all other chores, overlap the message's flight.

// pingPong runs send_lat and write_lat.
func (r *round) pingPong() error {
	l := &r.lanes[0]
	leads, writes := r.opts.Leads(r.role), r.opts.Test.Verb == spec.Write
	mark := r.newMarker()
	await := func(turn spec.Count) error {
		if writes {
			return r.watch(turn, &mark)
		}
		return r.awaitSend(turn)
	}
	var last time.Duration
	for turn := spec.Count(1); turn <= r.expected; turn++ {
		if !leads {
			if err := await(turn); err != nil {
				return err
			}
			if r.received < turn {
				break
			}
		}
		if writes {
			mark.set(turn)
		}
		if err := l.post(1); err != nil {
			return err
		}
		last = r.sample(turn, last)
		if err := r.chores(l, writes); err != nil {
			return err
		}
		if r.halt.Load() {
			if over, err := r.attend(); err != nil {
				return err
			} else if over {
				r.expected = turn
			}
		}
		if leads {
			if err := await(turn); err != nil {
				return err
			}
		}
	}
	// The last answer must arrive before this end may close its QP.
	return r.drain(l)
}

// fetchInTurn runs read_lat and atomic_lat.
func (r *round) fetchInTurn() error {
	l := &r.lanes[0]
	var last time.Duration
	for turn := spec.Count(1); turn <= r.Messages; turn++ {
		if err := l.post(1); err != nil {
			return err
		}
		last = r.sample(turn, last)
		if err := r.drain(l); err != nil {
			return err
		}
		if r.halt.Load() {
			if over, err := r.attend(); over || err != nil {
				return err
			}
		}
	}
	return nil
}

// sample counts a post, records the time since the last, and returns this one's.
func (r *round) sample(turn spec.Count, last time.Duration) time.Duration {
	now := time.Since(r.start)
	if turn > r.idleTurns+1 {
		r.samples.Record(now - last)
	}
	r.own.Messages = turn
	return now
}

// chores makes the queues ready for the next turn.
func (r *round) chores(l *lane, writes bool) error {
	if writes && l.completed < l.signalled { // Nothing else in write_lat polls.
		if _, err := r.reap(); err != nil {
			return err
		}
	}
	for l.posted-l.completed >= spec.Count(r.txDepth) {
		if err := r.poll(); err != nil {
			return err
		}
	}
	return l.repost()
}

func (r *round) drain(l *lane) error {
	for l.completed < l.signalled {
		if err := r.poll(); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) awaitSend(turn spec.Count) error {
	for r.received < turn && turn <= r.expected {
		n, err := r.reap() // This is poll, written out to spare a call.
		if n == 0 && err == nil && r.spin() {
			err = r.rest()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// watch waits for the peer's write of this turn.
func (r *round) watch(turn spec.Count, m *marker) error {
	mr, at := r.mr, m.watched
	mask, want := m.mask, m.of(turn)
	m.watched += m.step
	for turn <= r.expected {
		word, err := mr.Load64(at)
		if err != nil {
			return err
		}
		if word&mask == want {
			r.received, r.spins = turn, 0
			return nil
		}
		if r.spin() {
			if err := r.rest(); err != nil {
				return err
			}
			if _, err := r.reap(); err != nil { // This end's write may have failed.
				return err
			}
		}
	}
	return nil
}

// marker is the last byte of a write_lat message, which holds the low byte of its
// turn, as in perftest. It is handled within its aligned word: Load64 reads words,
// and a copy of the message would stall on a narrower store.
type marker struct {
	memory          []byte
	source, watched int // These are the offsets of the next turn's words.
	step            int
	mask, one       uint64
}

func (r *round) newMarker() marker {
	var one [8]byte
	one[(r.Size-1)%8] = 1
	word := (r.Size - 1) &^ 7
	m := marker{
		memory: r.mr.Bytes(), source: r.layout.local(0, 0) + word, watched: r.layout.exposed(0, 0) + word,
		step: r.lanes[0].advance * r.layout.stride, one: binary.NativeEndian.Uint64(one[:]),
	}
	m.mask = m.of(0xff)
	return m
}

func (m *marker) of(turn spec.Count) uint64 { return uint64(byte(turn)) * m.one }

func (m *marker) set(turn spec.Count) {
	word := m.memory[m.source:]
	binary.NativeEndian.PutUint64(word, binary.NativeEndian.Uint64(word)&^m.mask|m.of(turn))
	m.source += m.step
}
