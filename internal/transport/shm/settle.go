package shm

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
)

// lingerTime is how long a peer that is in the middle of a direct access is waited for.
const lingerTime = time.Second

// Quiesce waits, after Halt, until no peer is in the middle of a direct access
// through this QP. It takes and releases the pair's lock.
func (p *Port) Quiesce() error { return p.awaitQuiet(&p.lingering, "close the region to be safe") }

// Settle waits until the direct accesses that peers have begun are over. Those that
// begin later see what has been withdrawn from the table of keys.
func (n *Node) Settle() (err error) {
	n.mu.Lock()
	ports := slices.Collect(maps.Values(n.ports))
	n.mu.Unlock()
	for _, p := range ports {
		err = errors.Join(err, p.settle())
	}
	return err
}

func (p *Port) settle() error {
	p.pair.Lock()
	busy := slices.Clone(p.lingering)
	for _, l := range p.in {
		if !l.quiet() {
			l.header.access.Store(admitted) // or a stream of writes would hardly ever be seen to pause
			busy = append(busy, l)
		}
	}
	p.pair.Unlock()
	if len(busy) == 0 {
		return nil
	}
	err := p.awaitQuiet(&busy, "free the buffer to be safe")
	p.pair.Lock()
	p.Update()
	p.pair.Unlock()
	return err
}

// awaitQuiet empties a list of lanes, which is under the pair's lock.
func (p *Port) awaitQuiet(lanes *[]*inLane, cure string) error {
	for start := time.Now(); ; time.Sleep(50 * time.Microsecond) {
		p.pair.Lock()
		*lanes = slices.DeleteFunc(*lanes, (*inLane).quiet)
		quiet := len(*lanes) == 0
		p.pair.Unlock()
		if quiet {
			return nil
		}
		if time.Since(start) > lingerTime {
			return fmt.Errorf("done, but the peer has been stopped for %v in the middle of a one-sided request, and up to 1 MiB of it may yet land: %s: %w", lingerTime, cure, os.ErrDeadlineExceeded)
		}
	}
}
