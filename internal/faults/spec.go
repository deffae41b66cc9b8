package faults

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Spec says what happens to received packets. The zero value harms none.
type Spec struct {
	// The chance of each fault, for each packet, from 0 to 1.
	Loss      float64
	Duplicate float64
	Reorder   float64 // held back for up to reorderTime, while others pass
	Corrupt   float64 // one bit flipped, which the invariant CRC always catches
	ECN       float64 // marked, if the sender made it ECN-capable

	Delay  time.Duration // for every packet
	Jitter time.Duration // up to this much more, which reorders too

	Seed uint64
}

const maxDelay = time.Hour

// Parse reads a list such as "loss=0.01,delay=1ms,seed=1".
func Parse(spec string) (Spec, error) {
	var f Spec
	if strings.TrimSpace(spec) == "" {
		return f, nil
	}
	seen := map[string]bool{}
	for item := range strings.SplitSeq(spec, ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		err := f.set(key, value)
		if seen[key] {
			err = errors.New("the key is given twice")
		}
		if err != nil {
			return Spec{}, fmt.Errorf("fault %q: %w", item, err)
		}
		seen[key] = true
	}
	if err := f.Validate(); err != nil {
		return Spec{}, err
	}
	return f, nil
}

func (f *Spec) chances() map[string]*float64 {
	return map[string]*float64{"loss": &f.Loss, "duplicate": &f.Duplicate, "reorder": &f.Reorder, "corrupt": &f.Corrupt, "ecn": &f.ECN}
}

func (f *Spec) times() map[string]*time.Duration {
	return map[string]*time.Duration{"delay": &f.Delay, "jitter": &f.Jitter}
}

func (f *Spec) set(key, value string) (err error) {
	switch chance, duration := f.chances()[key], f.times()[key]; {
	case chance != nil:
		if *chance, err = strconv.ParseFloat(value, 64); err != nil {
			return fmt.Errorf("want a chance from 0 to 1, as in %s=0.01", key)
		}
	case duration != nil:
		if *duration, err = time.ParseDuration(value); err != nil {
			return fmt.Errorf("want a time with a unit, as in %s=1ms", key)
		}
	case key == "seed":
		if f.Seed, err = strconv.ParseUint(value, 10, 64); err != nil {
			return errors.New("want a whole number, as in seed=1")
		}
	default:
		return errors.New("want key=value, where the key is loss, duplicate, reorder, corrupt, ecn, delay, jitter or seed")
	}
	return nil
}

// Validate reports a field that is out of range.
func (f Spec) Validate() error {
	for key, chance := range f.chances() {
		if !(*chance >= 0 && *chance <= 1) { // also NaN
			return fmt.Errorf("fault %s=%v: want a chance from 0 to 1, where 0.01 is 1%%", key, *chance)
		}
	}
	for key, duration := range f.times() {
		if *duration < 0 || *duration > maxDelay {
			return fmt.Errorf("fault %s=%v: want a time from 0 to %v", key, *duration, maxDelay)
		}
	}
	return nil
}
