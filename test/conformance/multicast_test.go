//go:build linux && tools

package conformance

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// Each process has two members, and a QP that is none. All of them send.
func TestMulticastArrivesOnce(t *testing.T) {
	test := func(f *fixture, seats []seat) {
		group := f.group(1)
		members := f.members(seats, group)
		var outsiders []*end
		for _, e := range members {
			members = append(members, f.newDatagramEnd(e.site).attach(group))
			outsiders = append(outsiders, f.newDatagramEnd(e.site))
		}
		everyone := append(outsiders, members...)
		for _, from := range everyone {
			announce(from, group, members...)
		}
		wantNoMore(everyone...)
	}
	if sparse() {
		eachSeating(t, test)
		return
	}
	for _, s := range seatings {
		s.run(t, true, test)
	}
}

func TestMulticastGroupsStayApart(t *testing.T) {
	eachSeating(t, func(f *fixture, seats []seat) {
		one, two := f.group(1), f.group(2)
		ends := f.members(seats, one)
		a, both, b := ends[0], ends[1].attach(two), f.newDatagramEnd(ends[2].site).attach(two)
		announce(a, two, both, b)
		announce(b, one, ends...)
		announce(a, f.group(3))
		both.detach(one)
		announce(a, two, both, b)
		ping(a.aim(both.Endpoint), both)
		wantNoMore(append(ends, b)...)
	})
}

func TestMulticastMembersComeAndGo(t *testing.T) {
	eachSeating(t, func(f *fixture, seats []seat) {
		group := f.group(1)
		ends := f.members(seats, group)
		from := ends[0]
		for _, stayer := range ends {
			e := f.newDatagramEnd(stayer.site)
			for range 2 {
				e.attach(group).attach(group) // of which one detach undoes both
				announce(from, group, append(ends, e)...)
				e.detach(group)
				announce(from, group, ends...)
			}
			wantNoMore(e)
			closeQP(e.attach(group))
			announce(from, group, ends...)
		}
		// The last member of a process leaves, and comes back.
		for _, e := range ends[1:] {
			e.detach(group)
		}
		announce(from, group, from)
		for _, e := range ends[1:] {
			e.attach(group)
		}
		announce(from, group, ends...)
		wantNoMore(ends...)
	})
}

func TestMulticastMembersDie(t *testing.T) {
	eachSeating(t, func(f *fixture, seats []seat) {
		group := f.group(1)
		ends := f.members(seats, group)
		for _, s := range seats { // the oldest dies, and another takes its seat
			announce(ends[1], group, ends...)
			f.kill(ends[0].site)
			ends = ends[1:]
			announce(ends[0], group, ends...)
			ends = append(ends, f.members([]seat{s}, group)...)
			announce(ends[0], group, ends...)
		}
		wantNoMore(ends...)
	})
}

func TestMulticastPassesAStoppedMember(t *testing.T) {
	eachSeating(t, func(f *fixture, seats []seat) {
		group := f.group(1)
		ends := f.members(seats, group)
		announce(ends[0], group, ends...)
		stopped, others := ends[2], append(ends[:2:2], ends[3:]...)
		stopped.receiveMany(0, 21, stopped.Mem)
		f.stop(stopped.site)
		start, first := time.Now(), serial+1
		for range 20 {
			announce(ends[0], group, others...)
		}
		f.within("sending past a stopped member", start, time.Second)
		f.resume(stopped.site)
		announce(ends[0], group, others...)

		// It may have missed some, but hears none twice, and hears again.
		for next := first; next <= serial; {
			c := stopped.take(stopped.RecvCQ, 1)[0]
			if c.Status != verbs.StatusSuccess || c.Imm < next {
				f.Fatalf("want datagram %d or a later one, got %+v", next, c)
			}
			next = c.Imm + 1
		}
		wantNoMore(others...)
	})
}

func TestMulticastChecksTheQKey(t *testing.T) {
	eachSeating(t, func(f *fixture, seats []seat) {
		group := f.group(1)
		ends := f.members(seats, group)
		for _, e := range ends {
			e.receive(1, e.Mem)
		}
		r := ends[0].toGroup(group)
		r.QKey = verbs.DefaultQKey + 1
		ends[0].do(r)
		for _, e := range ends {
			e.awaitCounter(e.QP, "drop_bad_qkey", 1)
			equal(f, "datagrams received", e.counter(e.QP, "received"), 0)
		}
	})
}

func TestMulticastAttachBeforeInit(t *testing.T) {
	eachSeating(t, func(f *fixture, seats []seat) {
		group := f.group(1)
		var ends []*end
		for _, s := range seats {
			e := f.newEnd(f.spawnAt(s), config{Type: verbs.UD}).attach(group)
			e.connect(e.Endpoint)
			ends = append(ends, e)
		}
		announce(ends[0], group, ends...)
		ends[1].move(toReset, connect) // which keeps its groups
		announce(ends[0], group, ends...)
		wantNoMore(ends...)
	})
}

func TestMulticastRefusals(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.need(verbs.FeatureMulticast)
		group, e := f.group(1), f.newDatagramEnd(f.near)
		qp := e.qp()
		for _, bad := range []verbs.GID{{}, f.near.gid, netip.MustParseAddr("fd00::1").As16()} {
			f.wantInvalid(qp.AttachMulticast(bad), "multicast address")
			f.wantInvalid(qp.DetachMulticast(bad), "multicast address")
		}
		f.wantInvalid(qp.DetachMulticast(group), "not attached")
		e.attach(group).detach(group)
		f.wantInvalid(qp.DetachMulticast(group), "not attached")

		for _, typ := range connectedTypes {
			a, b := f.ends(config{Type: typ}, config{Type: typ})
			f.wantInvalid(a.qp().AttachMulticast(group), "UD")
			f.wantInvalid(a.qp().DetachMulticast(group), "UD")
			b.Endpoint.GID = group
			f.wantInvalid(a.qp().Connect(b.Endpoint), "multicast")
		}

		announce(e.attach(group), group, e)
		closeQP(e)
		f.wantErr("attaching a closed QP", qp.AttachMulticast(group), verbs.ErrClosed)
		f.wantErr("detaching a closed QP", qp.DetachMulticast(group), verbs.ErrClosed)
	})
}

func TestMulticastGroupLimit(t *testing.T) {
	for _, target := range []target{shm, wire} {
		runOn(t, target, oneDevice, func(f *fixture) {
			const most = 256
			e := f.newDatagramEnd(f.near)
			for n := range most {
				e.attach(f.group(n))
			}
			f.wantErr("one group too many", e.qp().AttachMulticast(f.group(most)), verbs.ErrLimit)
			announce(e, f.group(most-1), e)
			e.detach(f.group(0))
			announce(e.attach(f.group(most)), f.group(most), e)
		})
	}
}

func TestMulticastChurn(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.need(verbs.FeatureMulticast)
		f.wantFlat(100, func(i int) {
			a, b := f.newDatagramEnd(f.near), f.newDatagramEnd(f.far)
			group := f.group(i % 4)
			announce(a.attach(group), group, a, b.attach(group))
			a.close(a.QP, a.Mem.MR, a.SendCQ, a.RecvCQ)
			b.close(b.QP, b.Mem.MR, b.SendCQ, b.RecvCQ)
		})
	})
}
