//go:build linux && tools

package conformance

import (
	"net/netip"
	"testing"

	"github.com/weft/weft/verbs"
)

// A seating is a set of processes that form a group.
type seating struct {
	name    string
	targets []target
	seats   []seat
}

var (
	sharing, apart = seat{shm: true}, seat{}
	bothVersions   = []target{veth1500, veth1500.overIPv6()}

	// The processes meet in shared memory, on the wire, or both ways at once.
	seatings = []seating{
		{"shared", []target{shm}, []seat{sharing, sharing, sharing}},
		{"mixed", bothVersions, []seat{sharing, apart, sharing, {shm: true, abroad: true}}},
		{"shared", append(bothVersions, shm.overIPv6()), []seat{sharing, sharing, sharing}},
		{"apart", []target{wire}, []seat{apart, apart, apart}}, // loopback has no route for IPv6 groups
		{"apart", bothVersions, []seat{apart, apart, {abroad: true}}},
		{"mixed", []target{wire}, []seat{sharing, apart, sharing}},
	}
)

func (s seating) run(t *testing.T, chosen bool, test func(*fixture, []seat)) {
	topology := seated
	topology.name = s.name
	for _, target := range s.targets {
		runIf(t, target, topology, chosen, func(f *fixture) { test(f, s.seats) })
	}
}

// eachSeating runs a case in the first two seatings, or with -all in every one. Under the
// race detector it takes the second, which has both paths.
func eachSeating(t *testing.T, test func(*fixture, []seat)) {
	for i, s := range seatings {
		s.run(t, *all || i == 1 || i == 0 && !sparse(), test)
	}
}

// group returns the nth group of the target's IP version.
func (f *fixture) group(n int) verbs.GID {
	g := netip.MustParseAddr(map[bool]string{false: "239.1.0.0", true: "ff05::1:0"}[f.target.ipv6]).As16()
	g[14], g[15] = byte(n>>8), byte(n)
	return g
}

type groupArgs struct {
	QP    handle
	Group verbs.GID
}

var (
	attachQP = define(func(n *node, a groupArgs) (none, error) { return none{}, n.qp(a.QP).AttachMulticast(a.Group) })
	detachQP = define(func(n *node, a groupArgs) (none, error) { return none{}, n.qp(a.QP).DetachMulticast(a.Group) })
)

// newDatagramEnd makes a UD end that is ready to send.
func (f *fixture) newDatagramEnd(s *site) *end {
	f.Helper()
	e := f.newEnd(s, config{Type: verbs.UD})
	e.connect(e.Endpoint)
	return e
}

func (e *end) attach(group verbs.GID) *end {
	e.f.Helper()
	call(e.f, attachQP, e.site, groupArgs{e.QP, group})
	return e
}

func (e *end) detach(group verbs.GID) {
	e.f.Helper()
	call(e.f, detachQP, e.site, groupArgs{e.QP, group})
}

// members attaches a QP in a new process at each seat.
func (f *fixture) members(seats []seat, group verbs.GID) (ends []*end) {
	f.Helper()
	for _, s := range seats {
		ends = append(ends, f.newDatagramEnd(f.spawnAt(s)).attach(group))
	}
	return ends
}

// serial numbers the datagrams to groups, so that a second copy cannot pass for the next.
var serial uint32

// toGroup returns a new datagram for a group.
func (e *end) toGroup(group verbs.GID) request {
	serial++
	return request{
		Op: verbs.OpSendImm, Imm: serial, SGL: []span{e.Mem.at(32*kib, 200).fill(int(serial))},
		AH: e.newAH(verbs.AHConfig{GID: group}), QPN: verbs.MulticastQPN,
	}
}

// announce sends to a group, and checks that this is the next datagram at each hearer.
func announce(from *end, group verbs.GID, hearers ...*end) {
	f := from.f
	f.Helper()
	for _, e := range hearers {
		e.receive(1, e.Mem.first(kib))
	}
	r := from.toGroup(group)
	from.do(r)
	for _, e := range hearers {
		if f.differs(noMulticastLoop) {
			e.wantNone(e.RecvCQ)
			continue
		}
		c := e.wantRecv(1, verbs.StatusSuccess)
		equal(f, "the datagram's serial number", c.Imm, r.Imm)
		equal(f, "the datagram's length", c.Length, verbs.GRHSize+200)
		equal(f, "the sender's QP", c.SrcQPN, from.Endpoint.QPN)
		e.Mem.at(verbs.GRHSize, 200).want(int(r.Imm))
		equal(f, "the header", e.grh(e.Mem), verbs.GRH{Source: from.site.gid, Dest: group, HopLimit: 64})
	}
}

// wantNoMore checks that nothing came to the ends but what they have taken. Whatever
// did has either found no receive, or finds the one that this leaves posted.
func wantNoMore(ends ...*end) {
	for _, e := range ends {
		e.receive(2, e.Mem.first(kib))
	}
	for _, e := range ends {
		e.f.Helper()
		e.wantNone(e.RecvCQ)
		equal(e.f, "datagrams that found no receive", e.counter(e.QP, "drop_no_receive"), 0)
	}
}
