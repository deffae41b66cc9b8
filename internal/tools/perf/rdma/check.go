package rdma

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// A checker fills a thread's memory before a round, and looks at what landed after it.
type checker struct {
	*queues
	size     int
	number   uint64     // The round's number seeds its patterns.
	messages spec.Count // Each QP was to post so many.
}

func (r *round) checker() checker { return checker{r.queues, r.Size, r.number, r.Messages} }

// source returns the slot from which this end's data leaves.
func (c checker) source(qp, slot int) []byte {
	if c.opts.Test.Fetches() {
		return c.mr.Bytes()[c.layout.exposed(qp, slot):][:c.size]
	}
	return c.mr.Bytes()[c.layout.local(qp, slot):][:c.size]
}

// sink returns the slot in which the peer's data lands.
func (c checker) sink(qp, slot int) []byte {
	if c.opts.Test.Fetches() {
		return c.mr.Bytes()[c.layout.local(qp, slot):][:c.size]
	}
	return c.mr.Bytes()[c.layout.exposed(qp, slot)+c.layout.header:][:c.size]
}

// supplies reports whether data leaves the end in that role.
func (c checker) supplies(end spec.Role) bool {
	if c.opts.Test.Fetches() {
		return c.opts.Posts(end.Other())
	}
	return c.opts.Posts(end)
}

// slotsUsed is how many of a lane's slots hold a message after n have landed.
func (c checker) slotsUsed(n spec.Count) int { return int(min(n, spec.Count(c.layout.slots))) }

// prepare fills the sources and empties the sinks. It leaves the sinks alone for a
// perftest peer, which may have begun already.
func (c checker) prepare(peerIsWeft bool) {
	if c.grants {
		c.credit.forgetGrants()
	}
	for qp := range c.lanes {
		for slot := range c.layout.slots {
			if c.supplies(c.role) {
				harness.PatternOf(c.number, c.role, qp, slot).Fill(c.source(qp, slot))
			}
			if c.supplies(c.role.Other()) && peerIsWeft {
				clear(c.sink(qp, slot))
			}
		}
	}
}

// theirPattern is what the peer put in its source.
func (c checker) theirPattern(qp, slot int) harness.Pattern {
	return harness.PatternOf(c.number, c.role.Other(), qp, slot)
}

// check compares what the round left in memory with what the peer supplied, given how many
// messages the peer posted. It returns how many of its UC writes were lost.
func (c checker) check(ctx context.Context, theirs spec.Count) (lost spec.Count, err error) {
	// Load64 is how a program comes to see a peer's writes.
	if _, err := c.mr.Load64(0); err != nil {
		return 0, err
	}
	verb := c.opts.Test.Verb
	if verb == spec.Atomic && c.supplies(c.role) {
		if err := c.checkCounters(theirs); err != nil {
			return 0, err
		}
	}
	if !c.supplies(c.role.Other()) {
		return 0, nil
	}
	if verb == spec.Write && c.opts.Lossy() && c.opts.Test.Kind == spec.Bandwidth {
		return c.checkLossyWrites(ctx)
	}
	for qp := 0; qp < len(c.lanes) && err == nil; qp++ {
		switch verb {
		case spec.Send:
			err = c.checkReceives(&c.lanes[qp])
		case spec.Atomic:
			err = c.checkFetched(&c.lanes[qp])
		default:
			err = c.checkSlots(qp)
		}
	}
	return 0, err
}

func (c checker) compare(msg []byte, qp, slot int) error {
	want := c.theirPattern(qp, slot)
	if at := want.Mismatch(msg); at >= 0 {
		return fmt.Errorf("%w: byte %d of a %d-byte message on QP %d of %d is %#02x, not %#02x: the device or the path corrupts data",
			harness.ErrWrongData, at, c.size, qp+1, len(c.lanes), msg[at], want.ByteAt(at))
	}
	return nil
}

func (c checker) checkSlots(qp int) error {
	length := c.size
	if c.opts.Test.PingPong() {
		length-- // The marker was checked as it came.
	}
	for slot := range c.slotsUsed(c.messages) {
		if err := c.compare(c.sink(qp, slot)[:length], qp, slot); err != nil {
			return err
		}
	}
	return nil
}

// checkReceives wants the peer's messages in order, less as many as were lost.
// Receives go round the slots without regard to rounds.
func (c checker) checkReceives(l *lane) error {
	came := c.slotsUsed(l.reposted - l.roundStart)
	first := int((l.roundStart - spec.Count(c.rxDepth)) % spec.Count(c.layout.slots))
	skipped := 0
	for i := range came {
		msg := c.sink(l.index, (first+i)%c.layout.slots)
		err := c.compare(msg, l.index, i+skipped)
		for err != nil && came+skipped < c.slotsUsed(c.messages) {
			skipped++
			if c.theirPattern(l.index, i+skipped).Mismatch(msg) < 0 {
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
func (c checker) checkLossyWrites(ctx context.Context) (lost spec.Count, err error) {
	deadline := time.Now().Add(harness.Lateness)
	for qp := range c.lanes {
		for slot := range c.slotsUsed(c.messages) {
			msg, want := c.sink(qp, slot), c.theirPattern(qp, slot)
			for want.Mismatch(msg) >= 0 && time.Now().Before(deadline) {
				time.Sleep(time.Millisecond)
				if _, err := c.mr.Load64(0); err != nil {
					return 0, err
				}
			}
			if want.CutShort(msg) {
				lost++
			} else if err := c.compare(msg, qp, slot); err != nil {
				return 0, err
			}
		}
	}
	return lost, context.Cause(ctx)
}

// firstValue is what the counter in the owner's first slot holds as a round starts.
func (c checker) firstValue(owner spec.Role, qp int) uint64 {
	var word [spec.AtomicSize]byte
	harness.PatternOf(c.number, owner, qp, 0).Fill(word[:])
	return binary.NativeEndian.Uint64(word[:])
}

// checkCounters wants each of the peer's atomics to have added one.
func (c checker) checkCounters(theirs spec.Count) error {
	var added spec.Count
	for qp := range c.lanes {
		added += spec.Count(binary.NativeEndian.Uint64(c.source(qp, 0)) - c.firstValue(c.role, qp))
	}
	if added != theirs {
		return fmt.Errorf("%w: %d atomics added %d: the device or the path corrupts data", harness.ErrWrongData, theirs, added)
	}
	return nil
}

// checkFetched wants the lane's last atomics to have fetched successive values.
func (c checker) checkFetched(l *lane) error {
	posted := l.posted - l.begin
	kept := c.slotsUsed(posted)
	for slot := range kept {
		want := c.firstValue(c.role.Other(), l.index) + uint64(posted) - uint64(kept-slot)
		if got := binary.NativeEndian.Uint64(c.sink(l.index, slot)); got != want {
			return fmt.Errorf("%w: an atomic on QP %d of %d fetched %#x, not %#x: the device or the path corrupts data", harness.ErrWrongData, l.index+1, len(c.lanes), got, want)
		}
	}
	return nil
}
