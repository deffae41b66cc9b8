package perf

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"
)

// source returns the slot from which this end's data leaves.
func (r *round) source(qp, slot int) []byte {
	if r.opts.Test.fetches() {
		return r.mr.Bytes()[r.layout.exposed(qp, slot):][:r.size]
	}
	return r.mr.Bytes()[r.layout.local(qp, slot):][:r.size]
}

// sink returns the slot in which the peer's data lands.
func (r *round) sink(qp, slot int) []byte {
	if r.opts.Test.fetches() {
		return r.mr.Bytes()[r.layout.local(qp, slot):][:r.size]
	}
	return r.mr.Bytes()[r.layout.exposed(qp, slot)+r.layout.header:][:r.size]
}

// supplies reports whether data leaves the end in that role.
func (r *round) supplies(end role) bool {
	if r.opts.Test.fetches() {
		return r.opts.posts(end.other())
	}
	return r.opts.posts(end)
}

// slotsUsed is how many of a lane's slots hold a message after n have landed.
func (r *round) slotsUsed(n count) int { return int(min(n, count(r.layout.slots))) }

// prepare fills the sources and empties the sinks. It leaves the sinks alone for a
// perftest peer, which may have begun already.
func (r *round) prepare() {
	if r.grants {
		r.forgetGrants()
	}
	for qp := range r.lanes {
		for slot := range r.layout.slots {
			if r.supplies(r.x.role) {
				patternOf(r.number, r.x.role, qp, slot).fill(r.source(qp, slot))
			}
			if r.supplies(r.x.role.other()) && r.x.weft {
				clear(r.sink(qp, slot))
			}
		}
	}
}

// theirPattern is what the peer put in its source.
func (r *round) theirPattern(qp, slot int) pattern {
	return patternOf(r.number, r.x.role.other(), qp, slot)
}

// check compares what the round left in memory with what the peer supplied, and
// returns how many of the peer's messages were lost.
func (r *round) check() (lost count, err error) {
	// Load64 is how a program comes to see a peer's writes.
	if _, err := r.mr.Load64(0); err != nil {
		return 0, err
	}
	verb := r.opts.Test.Verb
	if verb == Atomic && r.supplies(r.x.role) {
		if err := r.checkCounters(); err != nil {
			return 0, err
		}
	}
	if !r.supplies(r.x.role.other()) {
		return 0, nil
	}
	if verb == Write && r.opts.lossy() && r.opts.Test.Kind == Bandwidth {
		return r.checkLossyWrites()
	}
	for qp := 0; qp < len(r.lanes) && err == nil; qp++ {
		switch verb {
		case Send:
			err = r.checkReceives(&r.lanes[qp])
		case Atomic:
			err = r.checkFetched(&r.lanes[qp])
		default:
			err = r.checkSlots(qp)
		}
	}
	if verb == Send && r.heard {
		lost = r.theirs.messages - r.received
	}
	return lost, err
}

func (r *round) compare(msg []byte, qp, slot int) error {
	want := r.theirPattern(qp, slot)
	if at := want.mismatch(msg); at >= 0 {
		return fmt.Errorf("%w: byte %d of a %d-byte message on QP %d of %d is %#02x, not %#02x: the device or the path corrupts data",
			errWrongData, at, r.size, qp+1, len(r.lanes), msg[at], want.byteAt(at))
	}
	return nil
}

func (r *round) checkSlots(qp int) error {
	length := r.size
	if r.opts.Test.pingPong() {
		length-- // the marker, which was checked as it came
	}
	for slot := range r.slotsUsed(r.messages) {
		if err := r.compare(r.sink(qp, slot)[:length], qp, slot); err != nil {
			return err
		}
	}
	return nil
}

// checkReceives wants the peer's messages in order, less as many as were lost.
// Receives go round the slots without regard to rounds.
func (r *round) checkReceives(l *lane) error {
	came := r.slotsUsed(l.reposted - l.roundStart)
	first := int((l.roundStart - count(r.rxDepth)) % count(r.layout.slots))
	skipped := 0
	for i := range came {
		msg := r.sink(l.index, (first+i)%r.layout.slots)
		err := r.compare(msg, l.index, i+skipped)
		for err != nil && came+skipped < r.slotsUsed(r.messages) {
			skipped++
			if r.theirPattern(l.index, i+skipped).mismatch(msg) < 0 {
				err = nil
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkLossyWrites allows for UC writes that are still on their way, or lost.
func (r *round) checkLossyWrites() (lost count, err error) {
	deadline := time.Now().Add(lateness)
	for qp := range r.lanes {
		for slot := range r.slotsUsed(r.messages) {
			msg, want := r.sink(qp, slot), r.theirPattern(qp, slot)
			for want.mismatch(msg) >= 0 && time.Now().Before(deadline) {
				time.Sleep(time.Millisecond)
				if _, err := r.mr.Load64(0); err != nil {
					return 0, err
				}
			}
			if want.cutShort(msg) {
				lost++
			} else if err := r.compare(msg, qp, slot); err != nil {
				return 0, err
			}
		}
	}
	return lost, context.Cause(r.ctx)
}

// firstValue is what the counter in the owner's first slot holds as a round starts.
func (r *round) firstValue(owner role, qp int) uint64 {
	var word [atomicSize]byte
	patternOf(r.number, owner, qp, 0).fill(word[:])
	return binary.NativeEndian.Uint64(word[:])
}

// checkCounters wants each of the peer's atomics to have added one.
func (r *round) checkCounters() error {
	var added count
	for qp := range r.lanes {
		added += count(binary.NativeEndian.Uint64(r.source(qp, 0)) - r.firstValue(r.x.role, qp))
	}
	if added != r.theirs.messages {
		return fmt.Errorf("%w: %d atomics added %d: the device or the path corrupts data", errWrongData, r.theirs.messages, added)
	}
	return nil
}

// checkFetched wants the lane's last atomics to have fetched successive values.
func (r *round) checkFetched(l *lane) error {
	posted := l.posted - l.begin
	kept := r.slotsUsed(posted)
	for slot := range kept {
		want := r.firstValue(r.x.role.other(), l.index) + uint64(posted) - uint64(kept-slot)
		if got := binary.NativeEndian.Uint64(r.sink(l.index, slot)); got != want {
			return fmt.Errorf("%w: an atomic on QP %d of %d fetched %#x, not %#x: the device or the path corrupts data", errWrongData, l.index+1, len(r.lanes), got, want)
		}
	}
	return nil
}
