//go:build soak

package soak

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/weft/weft/verbs"
)

// hangBound is how long one step of a session may take to complete or fail. The longest
// that is documented is a stream's on RoCE, whose peer dies: up to two probes of 15 s, and
// the retries. The process itself may be in a long stop besides.
const hangBound = 90 * time.Second

// ticket is what a client tells its server. Both make the same choices from its seed.
type ticket struct {
	Route  route
	Epochs [2]uint32 // of the client and the server, before the dial
	Seed   seed
}

func (t ticket) marshal() []byte { return must(binary.Append(nil, binary.BigEndian, t)) }

func parseTicket(data []byte) (t ticket) {
	must(binary.Decode(data, binary.BigEndian, &t))
	return t
}

// session is one end of a connection, from its dial to its close.
type session struct {
	*node
	ticket
	random   *rand.Rand
	doing    atomic.Value // a string
	watchdog *time.Timer
}

func (n *node) begin(t ticket) *session {
	n.board.active[n.role].Add(1)
	s := &session{node: n, ticket: t, random: t.Seed.random()}
	s.doing.Store("set-up")
	s.watchdog = time.AfterFunc(hangBound, func() { s.fail("hang: %v has taken %v", s, hangBound) })
	return s
}

func (s *session) String() string {
	return fmt.Sprintf("%v, session %x: %s", s.Route, s.Seed, s.doing.Load())
}

// step names what the session does next, and gives it new time.
func (s *session) step(format string, args ...any) {
	s.doing.Store(fmt.Sprintf(format, args...))
	s.watchdog.Reset(hangBound)
}

func (s *session) isClient() bool { return s.role == s.Route.Client }

func (s *session) dial() error {
	s.board.sessions[s.Route.Path].Add(1)
	switch {
	case s.Route.Path == packet:
		return s.exchangeUDP()
	case s.Seed%3 == 0:
		return s.dialStream()
	}
	return s.dialQueued()
}

// disturbed reports whether either end has been killed since the dial.
func (s *session) disturbed() bool {
	return s.board.epochsOf(s.Route) != s.Epochs || (s.Epochs[0]|s.Epochs[1])%2 == 1
}

func (s *session) end(err error) {
	s.watchdog.Stop()
	if err != nil && !s.disturbed() {
		s.fail("%v: neither end was disturbed, but: %v", s, err)
	} else if err != nil && s.isClient() {
		s.board.excused[s.Route.Path].Add(1)
	}
	s.board.active[s.role].Add(-1)
}

// compare fails the test unless the bytes are right. No disturbance excuses that.
func (s *session) compare(got, want []byte) {
	if bytes.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	s.fail("%v: wrong byte at %d: got %d bytes with %.16x there, want %d with %.16x", s, at, len(got), got[at:], len(want), want[at:])
}

// expect is compare for what describes the bytes.
func expect[T comparable](s *session, what string, got, want T) {
	if got != want {
		s.fail("%v: %s is %v, want %v", s, what, got, want)
	}
}

func (s *session) expectPath(got verbs.Path) { expect(s, "the path", got, s.Route.Path.name()) }

// count records traffic that has been checked.
func (s *session) count(k kind, messages, size int) {
	tally := s.board.tally(traffic{s.Route, k})
	tally.messages.Add(uint64(messages))
	tally.bytes.Add(uint64(size))
}
