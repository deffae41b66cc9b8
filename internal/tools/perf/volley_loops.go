package perf

import (
	"fmt"
	"time"
)

func (v *volley) goesOn(sent count) bool {
	return sent < v.messages && (v.span == 0 || v.elapsed < v.span)
}

// stream sends as fast as the carrier takes.
func (v *volley) stream() error {
	for start, sent := time.Now(), count(0); v.goesOn(sent); {
		n := min(v.batch, v.messages-sent)
		if err := v.carrier.send(v.deck.deal(sent, n)); err != nil {
			return err
		}
		sent += n
		v.elapsed = time.Since(start)
		v.done.Store(uint64(sent))
	}
	return nil
}

// sink counts what comes, and times it from the first to the last.
func (v *volley) sink() error {
	var start time.Time
	for came := count(0); ; {
		n, _, err := v.take()
		if err != nil {
			return err
		}
		if came == 0 {
			start = time.Now()
		}
		came += n
		v.elapsed = time.Since(start)
		v.done.Store(uint64(came))
	}
}

// ping has one message in flight. A sample runs from one send to the next.
func (v *volley) ping() error {
	for start, sent := time.Now(), count(0); v.goesOn(sent); sent++ {
		if err := v.carrier.send(v.deck.deal(sent, 1)); err != nil {
			return err
		}
		if err := v.expect(sent); err != nil {
			return err
		}
		now := time.Since(start)
		v.samples.record(now - v.elapsed)
		v.elapsed = now
		v.done.Store(uint64(sent + 1))
	}
	return nil
}

func (v *volley) echo() error {
	for came := count(0); ; came++ {
		if err := v.expect(came); err != nil {
			return err
		}
		v.done.Store(uint64(came + 1))
		if err := v.carrier.send(v.deck.deal(came, 1)); err != nil {
			return err
		}
	}
}

// expect waits for the message of that number.
func (v *volley) expect(number count) error {
	n, place, err := v.take()
	if err == nil && (n > 1 || place != number%deckSize) {
		return fmt.Errorf("%w: another message came in place of number %d: the path duplicates them", errWrongData, number+1)
	}
	return err
}

// take waits for messages of this round, and checks them. It returns how many came, and the
// last one's place in the deck.
func (v *volley) take() (n, last count, err error) {
	for n == 0 {
		payloads, err := v.carrier.receive()
		if err != nil {
			return 0, 0, err
		}
		for _, payload := range payloads {
			place, current, err := v.deck.check(payload)
			if err != nil {
				return 0, 0, err
			}
			if current {
				n, last = n+1, place
			}
		}
	}
	return n, last, nil
}
