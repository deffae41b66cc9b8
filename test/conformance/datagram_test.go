//go:build linux

package conformance

import (
	"encoding/binary"
	"testing"

	"github.com/weft/weft/verbs"
)

func TestDatagramHeaderAndReply(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		a, b := f.pair(config{Type: verbs.UD})
		// The header and the payload may go to different buffers.
		header, payload := b.Mem.at(kib, verbs.GRHSize).fill(9), b.Mem.first(100)
		b.receive(1, header, payload)
		r := send(1, a.Mem.first(100).fill(1))
		r.AH = a.newAH(verbs.AHConfig{GID: b.Endpoint.GID, HopLimit: 17, TrafficClass: 0x68})
		a.do(r)
		c := b.wantRecv(1, verbs.StatusSuccess)
		payload.want(1)

		raw := header.read()
		grh, err := verbs.ParseGRH(raw)
		f.must(err)
		want := verbs.GRH{Source: a.site.gid, Dest: b.site.gid, HopLimit: 17, TrafficClass: 0x68}
		if f.differs(routeHopLimit) {
			want.HopLimit = 64
		}
		equal(f, "the header", grh, want)
		const udpLength = 8 + 12 + 8 + 100 + 4 // UDP, BTH, DETH, payload, CRC
		if f.target.ipv6 {
			equal(f, "the IP version", raw[0]>>4, 6)
			equal(f, "the IPv6 payload length", binary.BigEndian.Uint16(raw[4:]), udpLength)
		} else {
			equal(f, "the IP version and header length", raw[20], 0x45)
			equal(f, "the IPv4 total length", binary.BigEndian.Uint16(raw[22:]), 20+udpLength)
			header.first(20).want(blank)
		}

		a.receive(2, a.Mem)
		b.do(request{ID: 2, Op: verbs.OpSend, AH: b.newAH(verbs.AHConfig{GID: grh.Source}), QPN: c.SrcQPN})
		equal(f, "an empty reply's length", a.wantRecv(2, verbs.StatusSuccess).Length, verbs.GRHSize)
	})
}

// A batch of equal lengths must not share one header.
func TestTrafficClassOfEachDatagram(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		a, b := f.pair(config{Type: verbs.UD})
		classes := []uint8{0, 0x68, 0x68, 0xfc, 0x04, 0}
		var batch []request
		for i, class := range classes {
			b.receive(uint64(i), b.Mem.at(i*kib, kib))
			batch = append(batch, request{Op: verbs.OpSend, AH: a.newAH(verbs.AHConfig{GID: b.Endpoint.GID, TrafficClass: class})})
		}
		a.post(batch...)
		b.expect(b.RecvCQ, 0, len(batch), verbs.StatusSuccess)
		for i, class := range classes {
			equal(f, "the traffic class", b.grh(b.Mem.from(i*kib)).TrafficClass, class)
		}
	})
}

func TestDatagramsBetweenManyQPs(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		a, b := f.pair(config{Type: verbs.UD})
		c, d := f.pair(config{Type: verbs.UD})
		ends := []*end{a, b, c, d}
		for i, from := range ends {
			for j, to := range ends {
				from.aim(to.Endpoint)
				transfer(verbs.OpSend, from.Mem.first(200), to.Mem.at(kib, 200), 10*i+j)
			}
		}
	})
}

func TestQKeys(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		const key, own = 0x1234, 1 << 31
		c := config{Type: verbs.UD, Init: verbs.InitAttr{QKey: key}}
		a, b := f.pair(c)
		equal(f, "the Q_Key before INIT", a.Endpoint.QKey, verbs.DefaultQKey)
		equal(f, "the Q_Key after INIT", a.qp().Endpoint().QKey, key)
		b.receiveMany(1, 2, b.Mem)
		for length, qkey := range []verbs.QKey{key + 1, key, own} {
			a.do(request{Op: verbs.OpSend, SGL: []span{a.Mem.first(length)}, QKey: qkey})
		}
		for i, c := range b.expect(b.RecvCQ, 1, 2, verbs.StatusSuccess) {
			equal(f, "the datagram's length", c.Length, verbs.GRHSize+1+i)
		}
		b.awaitCounter(b.QP, "drop_bad_qkey", 1)
	})
}

func TestUnreliableWithoutAReceive(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.eachType(lossyTypes, func(f *fixture, typ verbs.QPType) {
			a, b := f.pair(config{Type: typ, Size: f.burst(typ, 600*kib)})
			lost := a.Mem.fill(1)
			if typ == verbs.UD {
				lost = lost.first(200)
			}
			a.do(send(1, lost))
			a.do(send(2))
			b.awaitCounter(b.QP, "drop_no_receive", 2)
			b.Mem.want(blank)
			transfer(verbs.OpSend, a.Mem.first(100), b.Mem.at(kib, 100), 2)
		})
	})
}

func TestUnreliableToAQPThatIsNotReady(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.eachType(lossyTypes, func(f *fixture, typ verbs.QPType) {
			a, b := f.ends(config{Type: typ}, config{Type: typ})
			a.connect(b.Endpoint)
			b.move(toInit)
			b.receive(1, b.Mem)
			if f.target.onWire() {
				f.pair(config{}) // so that the far device has a socket, and sees the packet
			}
			b.counts("drop_not_ready", func() { a.do(send(1, a.Mem.first(1))) })
			b.connect(a.Endpoint)
			a.do(send(2, a.Mem.first(2)))
			equal(f, "the first message's length", b.wantRecv(1, verbs.StatusSuccess).Length, b.header()+2)
		})
	})
}

func TestDatagramToAConnectedQP(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		a, b := f.pair(config{})
		stranger := f.newEnd(f.near, config{Type: verbs.UD})
		stranger.connect(b.Endpoint)
		b.receive(1, b.Mem)
		stranger.do(send(1, stranger.Mem.first(1)))
		b.wantNone(b.RecvCQ)
		a.do(send(1, a.Mem.first(2)))
		equal(f, "the first message's length", b.wantRecv(1, verbs.StatusSuccess).Length, 2)
	})
}

func TestCompletedSendOutlivesItsSender(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		f.eachMemory(func(f *fixture) {
			f.eachType(lossyTypes, func(f *fixture, typ verbs.QPType) {
				size := map[verbs.QPType]int{verbs.UC: 20 * kib, verbs.UD: 200}[typ]
				for name, leave := range map[string]func(*end){
					"closes its QP": func(e *end) { e.close(e.QP, e.Mem.MR) },
					"exits":         func(e *end) { e.f.exit(e.site) },
				} {
					f.run(name, func(f *fixture) {
						f.near, f.far = f.spawnNear(child{}), f.spawnSite(child{})
						a, b := f.pair(config{Type: typ})
						ping(a, b)
						b.receive(1, b.Mem)
						// Stopping the receiver keeps the message on its way, if the send can complete so.
						f.stop(b.site)
						a.post(send(1, a.Mem.first(size).fill(1)))
						taken, _ := takeCompletions(a.site, takeArgs{a.SendCQ, 1, 5 * glance})
						if len(taken) == 0 {
							f.resume(b.site)
							taken = a.take(a.SendCQ, 1)
						}
						equal(f, "the send's status", taken[0].Status, verbs.StatusSuccess)
						a.Mem.fill(2)
						leave(a)
						f.resume(b.site)
						b.wantRecv(1, verbs.StatusSuccess)
						b.Mem.at(b.header(), size).want(1)
					})
				}
			})
		})
	})
}

func TestDatagramTooLongIsDropped(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		f.excuseIf(longDatagramFails)
		for _, size := range []int{1, 200} {
			a, b := f.pair(config{Type: verbs.UD})
			b.receive(1, b.Mem.first(verbs.GRHSize+size-1))
			b.receive(2, b.Mem)
			a.do(send(1, a.Mem.first(size).fill(1)))
			b.awaitCounter(b.QP, "drop_too_long", 1)
			b.wantNone(b.RecvCQ)
			b.Mem.want(blank)
			a.do(send(2, a.Mem.first(size-1)))
			equal(f, "the next datagram's length", b.wantRecv(1, verbs.StatusSuccess).Length, verbs.GRHSize+size-1)
			b.wantState(verbs.StateRTS)
		}
	})
}

func TestDatagramTooLongLeavesTheSRQItsReceive(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		f.excuseIf(longDatagramFails)
		pool, srq := f.newSRQ(verbs.SRQConfig{})
		long, dropping := f.join(f.ends(config{Type: verbs.UD}, config{Type: verbs.UD, SRQ: srq}))
		a, b := f.join(f.ends(config{Type: verbs.UD}, config{Type: verbs.UD, SRQ: srq}))
		pool.receive(1, pool.Mem.first(verbs.GRHSize+8))
		long.do(send(1, long.Mem.first(9)))
		dropping.awaitCounter(dropping.QP, "drop_too_long", 1)
		a.do(send(1, a.Mem.first(8)))
		b.wantRecv(1, verbs.StatusSuccess)
	})
}

func TestHighBitsOfADestinationQPN(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.need(verbs.FeatureUD)
		a, b := f.pair(config{Type: verbs.UD})
		b.receive(1, b.Mem)
		a.do(request{Op: verbs.OpSend, QPN: b.Endpoint.QPN | 0xab<<24})
		b.wantRecv(1, verbs.StatusSuccess)
	})
}

func (e *end) grh(receive span) verbs.GRH {
	e.f.Helper()
	grh, err := verbs.ParseGRH(receive.first(verbs.GRHSize).read())
	e.f.must(err)
	return grh
}
