package portshare

import (
	"encoding/binary"
	"fmt"
	"syscall"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// index is a socket's place in its group. A new socket is last, and the last one
// moves into the place of one that closes. The kernel tells nobody, so a member
// sends probes, which the program steers to the index that they name, and sees which
// of them it gets. For an index that does not exist the kernel picks a socket by a
// hash of the ports, so the lowest one counts.
type index uint32

// noIndex is beyond every socket.
const noIndex index = 0xffff

const (
	// checkInterval is how often a member that can move looks whether it has.
	checkInterval = 200 * time.Millisecond
	// searchInterval spaces the searches that forwarded packets cause.
	searchInterval = 20 * time.Millisecond
	// smallGroup is the size up to which a search tries every index. With each so many
	// members the intervals grow, so that the group's probes do not.
	smallGroup = 32
	// mostExcuses is how many alarms an answer may spend behind other packets.
	mostExcuses = 4
	// searchMargin allows for dying members, whose names can go before their sockets.
	searchMargin = 2
)

// A probe is a base transport header with a manufacturer's opcode, QP 0, which RoCE
// does not have, and an index for a PSN. Its round and room for a CRC follow.
const (
	probeWord    = 0xff00ffff
	probeIndexAt = 8
	probeRoundAt = ib.BTHSize
	probeSize    = probeRoundAt + 8 + ib.ICRCSize
)

// round numbers a member's sets of probes. It starts at random, which tells them from those of others.
type round uint64

func makeProbe(i index, r round) []byte {
	probe := make([]byte, probeSize)
	binary.BigEndian.PutUint32(probe, probeWord)
	binary.BigEndian.PutUint32(probe[probeIndexAt:], uint32(i))
	binary.BigEndian.PutUint64(probe[probeRoundAt:], uint64(r))
	return probe
}

// IsProbe reports whether a packet is for TakeProbe, if it comes from the member's own address.
func IsProbe(packet []byte) bool {
	return len(packet) == probeSize && binary.BigEndian.Uint64(packet) == probeWord<<32
}

// locator is what a member knows of its own index.
type locator struct {
	index     index
	indexName sys.FD
	alarm     sys.FD
	alarmSet  bool

	members int // The registry had so many when it was last read.

	// An answer counts even if later probes are on their way, or a member that is slow to
	// read would never learn from any.
	sent, answered round // These are the latest rounds that were sent and answered.
	excuses        int   // The latest round has outlasted so many alarms.
	searchedInVain bool  // Nothing has come back since the last search began.

	searched  time.Time
	doubted   bool // A search is owed.
	unsettled bool // An install is owed.
}

// findPlace publishes a new member's index.
func (s *Share) findPlace() error {
	s.sent = round(random64() >> 1)
	s.answered = s.sent
	r := s.read()
	if len(r.members) > maxMembers {
		return fmt.Errorf("the address has its limit of %d open devices; close some, or use another address: %w", maxMembers, syscall.ENOSPC)
	}
	if len(r.members) == 1 {
		if err := s.publish(0); err != nil {
			return err
		}
		return s.announce(r)
	}
	// Counting the members would mislead those who come at the same time, and each wrong
	// index would cost all its rivals a search. Probes need a program, though any will do.
	if err := s.announce(r); err != nil {
		return err
	}
	s.search(r)
	s.takeFirstProbes()
	return nil
}

// takeFirstProbes takes the probes that have come before any other packet. Loopback mostly
// delivers at once, so a new member is steered to even if it then stops.
func (s *Share) takeFirstProbes() {
	fd, buffer := s.data.FD(), make([]byte, probeSize+1)
	for range maxMembers {
		if !IsProbe(buffer[:fd.PeekMessage(buffer)]) {
			return
		}
		fd.ReadMessage(buffer)
		s.TakeProbe(buffer[:probeSize])
	}
}

// publish changes the index in the member's name. A connection to that name is a poke.
func (s *Share) publish(i index) error {
	fd, err := s.listen(s.names.member(s.id, i), func(conn sys.FD) {
		conn.Close()
		s.doubt()
	})
	if err != nil {
		return err
	}
	if s.indexName != sys.NoFD {
		s.Side.drop(s.indexName)
	}
	s.index, s.indexName = i, fd
	return nil
}

// poke tells a member that it may have moved.
func (s *Share) poke(id memberID, i index) {
	if conn, err := sys.Dial(s.names.member(id, i)); err == nil {
		conn.Close()
	}
}

// pokeRivals pokes those that publish this member's index, which they may have lost.
func (s *Share) pokeRivals(r registry) {
	for id, i := range r.members {
		if i == s.index && id != s.id {
			s.poke(id, i)
		}
	}
}

// doubt is called when a packet has come by way of another member, or a poke.
func (s *Share) doubt() {
	s.doubted, s.unsettled = true, true
	s.setAlarm()
	if !s.unanswered() && time.Since(s.searched) >= s.stretch(searchInterval) {
		r := s.read()
		s.install(r)
		s.search(r)
	}
}

func (s *Share) unanswered() bool { return s.answered != s.sent }

// stretch fits an interval to the size of the group.
func (s *Share) stretch(interval time.Duration) time.Duration {
	return interval * time.Duration(1+min(s.members, maxMembers)/smallGroup)
}

// search probes the indices that the member can have. Each probe wakes somebody, so in a large
// group it first leaves out those that one other member has published.
func (s *Share) search(r registry) {
	holders := map[index]int{}
	if len(r.members) > smallGroup && !s.searchedInVain {
		for _, i := range r.members {
			holders[i]++
		}
	}
	var candidates []index
	for i := range index(min(len(r.members), maxMembers) + searchMargin) {
		if holders[i] != 1 || i == s.index {
			candidates = append(candidates, i)
		}
	}
	s.searched = time.Now()
	s.doubted, s.searchedInVain = false, true
	s.probe(candidates...)
}

// probe sends from a new port each time, so that the hash cannot keep returning a
// probe for an index that has gone.
func (s *Share) probe(indices ...index) {
	s.sent++
	s.excuses = 0
	s.setAlarm()
	socket, err := sys.EphemeralUDP(s.local, s.ifindex)
	if err != nil {
		return
	}
	defer socket.Close()
	to := sys.Envelope{Peer: s.local.As16(), Port: ib.UDPPort, TrafficClass: sys.DefaultTrafficClass}
	for _, i := range indices {
		socket.Send(&to, makeProbe(i, s.sent))
	}
}

// TakeProbe learns the member's index from a probe that it has received.
func (s *Share) TakeProbe(probe []byte) {
	of := round(binary.BigEndian.Uint64(probe[probeRoundAt:]))
	if of < s.answered || of > s.sent {
		return
	}
	i := index(binary.BigEndian.Uint32(probe[probeIndexAt:]))
	moved := i < s.index || i > s.index && of > s.answered
	s.answered, s.searchedInVain = of, false
	if !moved {
		return
	}
	if s.publish(i) != nil {
		s.doubted = true
	} else {
		r := s.read()
		if len(s.claims) > 0 { // The program names only members with claims.
			s.announce(r)
		}
		s.pokeRivals(r)
	}
	s.setAlarm()
}

func (s *Share) setAlarm() {
	if !s.alarmSet {
		s.alarm.SetAlarm(s.stretch(checkInterval))
		s.alarmSet = true
	}
}

// onAlarm finds out what a killed member could not tell. Index 0 never moves, so
// its owner sleeps.
func (s *Share) onAlarm() Arrival {
	s.alarm.SetAlarm(0)
	s.alarmSet = false
	if s.unsettled {
		s.unsettled = false
		s.install(s.read())
	}
	switch {
	case s.unanswered() && s.excuses < mostExcuses && s.data.FD().Waiting():
		s.excuses++
		s.setAlarm()
	case s.doubted || s.unanswered() || s.beyondGroup():
		s.search(s.read())
	case s.index > 0:
		s.probe(s.index)
	}
	return Arrival{}
}

// beyondGroup reports whether the group has shrunk below the member's index. A probe cannot be trusted
// with that, since the hash may return it while it gives the packets to a member that is stopped. Reading the
// names costs more than a probe, so only those look who would move soonest.
func (s *Share) beyondGroup() bool {
	if s.index == 0 || s.members-int(s.index) > smallGroup {
		return false
	}
	return int(s.index) >= len(s.read().members)
}
