// Package portshare lets the processes of one user share RoCEv2's UDP port on an address.
//
// # The flow
//
// The sockets on one address form a SO_REUSEPORT group, in which the kernel numbers them, and
// one program picks the socket for each packet by its Key. Every member publishes its index and
// its keys as names of abstract Unix sockets, and any member can write the program from those.
// A packet that reaches the wrong member goes to the right one as mail, and makes it probe for
// its index. A request that nobody has claimed goes to a wildcard listener's door.
//
// # The invariants
//
//   - Nobody waits for another member, which may be stopped.
//   - A member's names vanish with it, so nothing is left after kill -9.
//   - A wrong program only delays packets: the name of a key alone decides who gets them.
package portshare

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// The limits of one address, which keep the program within the kernel's.
const (
	maxMembers = 256
	maxKeys    = 2048
)

// backlog bounds the messages that wait at one name of a stopped member.
const backlog = 64

// Share is one socket's membership of the group. The lock of that socket's owner guards it,
// except where a method says otherwise.
type Share struct {
	Side SideSet
	// Forwarded counts the packets that were passed on. It needs no lock.
	Forwarded atomic.Uint64

	local   netip.Addr
	ifindex int
	names   names
	id      memberID
	data    *sys.UDP
	locator

	claims map[Key]claim
	owned  atomic.Pointer[map[Key]claim] // It is a copy of claims, to read without the lock.
	mail   mailbox
}

// claim holds the two names of a key.
type claim struct{ key, owner sys.FD }

// Join binds the group's new socket, which Leave closes.
func (s *Share) Join(local netip.Addr, ifindex int) (*sys.UDP, error) {
	s.local, s.ifindex = local, ifindex
	s.names, s.id = namesFor(local, ifindex), memberID(random64())
	s.claims, s.indexName = map[Key]claim{}, sys.NoFD
	s.copyClaims()
	if err := s.Side.open(); err != nil {
		return nil, err
	}
	if err := s.bind(); err != nil {
		s.Side.close()
		return nil, err
	}
	return s.data, nil
}

func (s *Share) bind() (err error) {
	s.alarm, err = sys.NewAlarm()
	if err != nil {
		return err
	}
	if err := s.Side.adopt(s.alarm, s.onAlarm); err != nil {
		return err
	}
	// The name comes before the socket, so that whoever sees no other name is first.
	if err := s.publish(noIndex); err != nil {
		return err
	}
	s.data, err = sys.ShareUDP(netip.AddrPortFrom(s.local, ib.UDPPort), s.ifindex)
	if err != nil {
		return err
	}
	err = s.findPlace()
	if err != nil {
		s.data.Close()
	}
	return err
}

// Leave closes the socket, whose index the kernel then gives to the last member.
func (s *Share) Leave() {
	defer s.Side.close()
	for key, c := range s.claims {
		s.dropClaim(key, c)
	}
	s.copyClaims()
	s.data.Close()
	r := s.read()
	delete(r.members, s.id)
	if id, last := r.last(); last > s.index {
		s.poke(id, last)
	}
}

// listen takes a name. handle gets each connection that this user makes to it.
func (s *Share) listen(name string, handle func(sys.FD)) (sys.FD, error) {
	fd, err := sys.Listen(name)
	if err != nil {
		return sys.NoFD, err
	}
	fd.SetBacklog(backlog)
	return fd, s.Side.adopt(fd, func() Arrival {
		if conn, err := fd.Accept(); err == nil && conn.SameUser() {
			handle(conn)
		} else if err == nil {
			conn.Close()
		}
		return Arrival{}
	})
}

// Claim directs the packets with a key to this member, until Release.
func (s *Share) Claim(key Key) (err error) {
	if key == NoKey {
		return fmt.Errorf("packets without a key cannot be claimed: %w", syscall.EINVAL)
	}
	if s.Owns(key) {
		return nil
	}
	var c claim
	c.key, err = s.listen(s.names.key(key), s.expectMail)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("another socket on %v has claimed %#x; choose another QP number or port: %w", s.local, uint32(key), err)
	} else if err != nil {
		return err
	}
	c.owner, err = s.listen(s.names.owner(key, s.id), sys.FD.Close)
	if err != nil {
		s.Side.drop(c.key)
		return err
	}
	s.claims[key] = c
	s.copyClaims()
	if r := s.read(); len(r.owners) > maxKeys {
		err = fmt.Errorf("%v has its limit of %d listeners and blocks of QP numbers; close some, or use another address: %w", s.local, maxKeys, syscall.ENOSPC)
	} else {
		err = s.announce(r)
	}
	if err != nil {
		s.Release(key)
	}
	return err
}

// Release leaves the program alone: the key's packets are nobody's wherever they
// arrive, and its next owner writes a new one.
func (s *Share) Release(key Key) {
	if c, ok := s.claims[key]; ok {
		s.dropClaim(key, c)
		s.copyClaims()
	}
}

func (s *Share) dropClaim(key Key, c claim) {
	s.Side.drop(c.owner)
	s.Side.drop(c.key)
	delete(s.claims, key)
}

func (s *Share) copyClaims() {
	owned := maps.Clone(s.claims)
	s.owned.Store(&owned)
}

// Owns needs no lock.
func (s *Share) Owns(key Key) bool {
	_, ok := (*s.owned.Load())[key]
	return ok
}

// read returns the registry. If it cannot list names, a member sees only itself, and sharing
// rests on forwarding.
func (s *Share) read() registry {
	r := parseRegistry(sys.ListenersQuickly(string(s.names)))
	r.members[s.id] = s.index
	for key := range s.claims {
		r.owners[key] = s.id
	}
	s.members = len(r.members)
	return r
}

// announce installs the program after a change of this member's. Where others write
// programs too it does so again later, since one of them may overwrite it with an
// older view, and die or stop before it notices.
func (s *Share) announce(r registry) error {
	if len(r.members) == 1 {
		// The program serves only in the moment before a newcomer writes its own.
		s.data.Steer(program(r))
		return nil
	}
	s.unsettled = true
	s.setAlarm()
	return s.install(r)
}

// install writes the program until the registry stays as the program has it. So of
// members that race, the last one leaves it right.
func (s *Share) install(r registry) error {
	const attempts = 4
	next := program(r)
	for range attempts {
		if err := s.data.Steer(next); err != nil {
			return fmt.Errorf("the kernel refuses the filter with which processes share %v; raise net.core.optmem_max, or give each its own address: %w", s.local, err)
		}
		installed := next
		next = program(s.read())
		if slices.Equal(next, installed) {
			return nil
		}
	}
	s.unsettled = true
	s.setAlarm()
	return nil
}

func random64() uint64 { return uint64(sys.Random32())<<32 | uint64(sys.Random32()) }
