//go:build soak

package soak

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

const (
	// longStop outlasts every default timeout. It excuses no error: a peer that lives is waited for.
	longStop     = 25 * time.Second
	longestPause = 300 * time.Millisecond
	// supervisorBound leaves it to a process to report its own hang.
	supervisorBound = hangBound + 10*time.Second
)

// supervisor starts the processes, and disturbs them.
type supervisor struct {
	t         *testing.T
	random    *rand.Rand
	boardFile *os.File
	board     *board
	processes [roles]*process
	resumeAt  [roles]time.Time // of those in a long stop

	kills, stops, pauses int
}

func newSupervisor(t *testing.T, from seed) *supervisor {
	s := &supervisor{t: t, random: from.random(), boardFile: newBoardFile()}
	s.board = mapBoard(s.boardFile)
	t.Cleanup(s.killAll)
	for r := range roles {
		s.start(r)
	}
	return s
}

// round disturbs the traffic for a while, sees all of it recover, and brings it to rest.
func (s *supervisor) round(length time.Duration) {
	s.board.running.Store(true)
	for end := time.Now().Add(length); time.Now().Before(end); {
		s.sleep(s.upTo(time.Second))
		s.disturb(firstVictim+role(s.random.IntN(2)), time.Until(end))
	}
	for r := range roles {
		s.resume(r)
	}
	s.awaitProgress()
	s.board.running.Store(false)
	if !s.await(s.board.idle) {
		s.fatalf("hang: the sessions have not ended in %v", supervisorBound)
	}
}

func (s *supervisor) upTo(most time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(most)))
}

func (s *supervisor) disturb(victim role, left time.Duration) {
	choice, pause := s.random.IntN(20), s.upTo(longestPause)
	switch {
	case !s.resumeAt[victim].IsZero():
		if time.Now().After(s.resumeAt[victim]) {
			s.resume(victim)
		}
	case (choice == 0 || s.stops == 0) && left > longStop:
		s.stops++
		s.processes[victim].signal(syscall.SIGSTOP)
		s.resumeAt[victim] = time.Now().Add(longStop)
	case choice < 8:
		s.kills++
		s.board.epochs[victim].Add(1)
		if choice < 3 { // it dies with work piled up
			s.processes[victim].signal(syscall.SIGSTOP)
			s.sleep(pause)
		}
		s.kill(victim)
		s.sleep(pause)
		s.start(victim)
		s.board.epochs[victim].Add(1)
	default:
		s.pauses++
		s.processes[victim].signal(syscall.SIGSTOP)
		s.sleep(pause)
		s.processes[victim].signal(syscall.SIGCONT)
	}
}

// resume ends a long stop, if there is one.
func (s *supervisor) resume(r role) {
	if !s.resumeAt[r].IsZero() {
		s.resumeAt[r] = time.Time{}
		s.processes[r].signal(syscall.SIGCONT)
	}
}

// awaitProgress waits until every kind of traffic has moved on every route.
func (s *supervisor) awaitProgress() {
	stalled, before := allTraffic(), map[traffic]uint64{}
	for _, t := range stalled {
		before[t] = s.board.tally(t).messages.Load()
	}
	if !s.await(func() bool {
		stalled = slices.DeleteFunc(stalled, func(t traffic) bool { return s.board.tally(t).messages.Load() > before[t] })
		return len(stalled) == 0
	}) {
		s.fatalf("no progress in %v: %q", supervisorBound, stalled)
	}
}

// await reports whether the condition came true in time.
func (s *supervisor) await(condition func() bool) bool {
	for end := time.Now().Add(supervisorBound); !condition(); s.sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

// sleep also ends the test if a process has failed.
func (s *supervisor) sleep(d time.Duration) {
	time.Sleep(d)
	if s.board.failed.Load() {
		time.Sleep(time.Second) // the other end may know the cause
		s.fatalf("a process has failed, as it says above")
	}
	for r, p := range s.processes {
		if p != nil && p.hasExited() {
			s.fatalf("%v has ended: %v", role(r), p.cmd.ProcessState)
		}
	}
}

// fatalf has each process dump its goroutines, and ends the test.
func (s *supervisor) fatalf(format string, args ...any) {
	s.t.Helper()
	fmt.Fprintf(os.Stderr, "FAIL: %s\n", fmt.Sprintf(format, args...))
	s.board.failed.Store(true)
	for _, p := range s.processes {
		if p != nil {
			p.signal(syscall.SIGSTOP) // so that none sees another go
		}
	}
	for r, p := range s.processes {
		if p != nil && !p.hasExited() {
			fmt.Fprintf(os.Stderr, "\n=== the goroutines of %v\n", role(r))
			p.signal(syscall.SIGQUIT)
			p.signal(syscall.SIGCONT)
			p.exitsWithin(10 * time.Second)
		}
	}
	s.t.Log(s.board.summary())
	s.t.Fatalf(format, args...)
}
