//go:build linux

package conformance

import (
	"slices"
	"strconv"
	"testing"

	"github.com/weft/weft/verbs"
)

// boundarySizes surround the sizes at which a path may change its method.
func boundarySizes(limit int) []int {
	sizes := []int{1, 7, 8}
	for _, size := range []int{32, 256, 4 * kib, 64 * kib, 512 * kib, mib, 4 * mib} {
		sizes = append(sizes, size-1, size, size+1)
	}
	return slices.DeleteFunc(sizes, func(size int) bool { return size > limit })
}

// sweep transfers each size at an odd offset, and checks the bytes on either side.
// The sizes must rise, and the ends' regions must be blank.
func sweep(a, b *end, op verbs.Opcode, sizes []int) {
	a.f.Helper()
	const margin = 64
	for i, size := range sizes {
		near, far := a.Mem.at(margin+1, size), b.Mem.at(2*margin+3, size)
		transfer(op, near, far, 100*i+int(op))
		near.at(-margin, margin).want(blank)
		near.at(size, margin).want(blank)
		far.at(-margin-b.header(), margin).want(blank)
		far.at(size, margin).want(blank)
	}
}

func TestSizes(t *testing.T) { withMemory(t, testSizes) }

func testSizes(f *fixture) {
	f.eachType(allTypes, func(f *fixture, typ verbs.QPType) {
		f.eachOp(dataOps(typ), func(f *fixture, op verbs.Opcode) {
			limit := 4*mib + 1
			switch {
			case typ == verbs.UD:
				limit = int(f.near.info.Ports[0].MTU)
			case f.target.variant || f.target.relay != nil && !*all:
				limit = 64*kib + 1
			case typ == verbs.UC || hasImm(op):
				limit = 512*kib + 1
			}
			limit = f.burst(typ, limit)
			a, b := f.pair(config{Type: typ, Size: limit + kib})
			sweep(a, b, op, boundarySizes(limit))
			a.close(a.QP, a.Mem.MR)
			b.close(b.QP, b.Mem.MR)
		})
	})
}

func TestMTUEdges(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.needIB("path MTU")
		f.eachType(connectedTypes, func(f *fixture, typ verbs.QPType) {
			f.eachOp(dataOps(typ), func(f *fixture, op verbs.Opcode) {
				for mtu := 256; mtu <= int(f.near.info.Ports[0].MTU); mtu *= 2 {
					a, b := f.pair(config{Type: typ, Size: 3 * mtu, RTR: verbs.RTRAttr{MTU: verbs.MTU(mtu)}})
					sweep(a, b, op, []int{mtu - 1, mtu, mtu + 1, 2*mtu + 3})
				}
			})
		})
	})
}

func TestEmptyMessages(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.eachType(connectedTypes, func(f *fixture, typ verbs.QPType) {
			f.eachOp(dataOps(typ), func(f *fixture, op verbs.Opcode) {
				const long = 20 * kib
				a, b := f.pair(config{Type: typ})
				receives := 2
				b.receive(1, b.Mem.first(long))
				if isSend(op) || hasImm(op) {
					b.receive(2)
					b.receive(3, span{})
					receives += 2
				}
				b.receive(uint64(receives), b.Mem.at(long, long))
				a.Mem.fill(1)
				// Neither empty request has a key, local or remote.
				a.post(send(1, a.Mem.first(long)), request{ID: 2, Op: op}, request{ID: 3, Op: op, SGL: []span{{}}}, send(4, a.Mem.at(long, long)))
				a.expect(a.SendCQ, 1, 4, verbs.StatusSuccess)
				for _, c := range b.expect(b.RecvCQ, 1, receives, verbs.StatusSuccess)[1 : receives-1] {
					equal(f, "the length of an empty message", c.Length, 0)
					equal(f, "HasImm", c.HasImm, hasImm(op))
				}
				b.Mem.first(2 * long).want(1)
				b.Mem.from(2 * long).want(blank)
			})
		})
	})
}

func TestScatterGather(t *testing.T) {
	// cut returns spans of the given lengths, in two regions and with gaps between them.
	cut := func(e *end, lengths ...int) (spans []span) {
		regions, offset := []span{e.Mem, e.region(e.Mem.Length, verbs.AccessLocalWrite)}, 0
		for i, length := range lengths {
			spans = append(spans, regions[i%2].at(offset, length))
			offset += length + 5
		}
		return spans
	}
	// along visits the spans as one message.
	along := func(spans []span, seed int, visit func(span, int)) {
		for _, s := range spans {
			visit(s, seed)
			seed += s.Length
		}
	}
	fill := func(s span, seed int) { s.fill(seed) }
	want := func(s span, seed int) { s.want(seed); s.at(s.Length, 5).want(blank) }

	withMemory(t, func(f *fixture) {
		for _, unit := range []int{1, 100, 30_001} {
			f.run(strconv.Itoa(unit), func(f *fixture) {
				a, b := f.pair(config{MaxSGE: 5, Size: 24*unit + 100})
				gather, scatter := cut(a, unit, 0, 6*unit, 2*unit, 3*unit), cut(b, 4*unit, unit, 0, 7*unit)
				along(gather, 1, fill)
				b.receive(1, scatter...)
				a.do(send(1, gather...))
				equal(f, "the message's length", b.wantRecv(1, verbs.StatusSuccess).Length, 12*unit)
				along(scatter, 1, want)

				far := b.Mem.at(12*unit+50, 12*unit)
				a.do(request{Op: verbs.OpWrite, SGL: gather, Remote: far.remote()})
				want(far, 1)
				read := request{Op: verbs.OpRead, SGL: gather, Remote: far.fill(2).remote()}
				if f.target.iwarp() {
					refuse(a, b, "one SGE", read)
					return
				}
				a.do(read)
				along(gather, 2, want)
			})
		}
	})
}

func TestMostSGEs(t *testing.T) {
	withMemory(t, func(f *fixture) {
		most := f.near.info.Limits.MaxSGE
		a, b := f.pair(config{MaxSGE: most, Size: most * kib})
		var from, to []span
		for i := range most {
			from, to = append(from, a.Mem.at(i*kib, kib)), append(to, b.Mem.at(i*kib, kib))
		}
		a.Mem.fill(1)
		b.receive(1, to...)
		a.do(send(1, from...))
		b.wantRecv(1, verbs.StatusSuccess)
		b.Mem.want(1)
	})
}

func TestRoomyReceive(t *testing.T) {
	withMemory(t, func(f *fixture) {
		a, b := f.pair(config{})
		b.receive(1, b.Mem.first(60), b.Mem.at(60, 1000), b.Mem.from(1060))
		a.do(send(1, a.Mem.first(100).fill(1)))
		equal(f, "the message's length", b.wantRecv(1, verbs.StatusSuccess).Length, 100)
		b.Mem.first(100).want(1)
		b.Mem.from(100).want(blank)
	})
}

func TestWriteImmLeavesTheReceiveUntouched(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.need(verbs.FeatureImmediate)
		a, b := f.pair(config{})
		b.receive(1, b.Mem.first(8))
		a.do(operation(1, verbs.OpWriteImm, a.Mem.first(kib).fill(1), b.Mem.from(kib)))
		equal(f, "the message's length", b.wantRecv(1, verbs.StatusSuccess).Length, kib)
		b.Mem.first(kib).want(blank)
		b.Mem.at(kib, kib).want(1)
	})
}

func TestInline(t *testing.T) {
	withMemory(t, func(f *fixture) {
		most := min(f.near.info.Limits.MaxInline, int(f.near.info.Ports[0].MTU))
		f.eachType(allTypes, func(f *fixture, typ verbs.QPType) {
			a, b := f.pair(config{Type: typ, MaxInline: most})
			for _, size := range append(boundarySizes(most), most) {
				b.receive(1, b.Mem)
				a.do(request{Op: verbs.OpSend, Inline: fillBytes(make([]byte, size), size)})
				equal(f, "the message's length", b.wantRecv(1, verbs.StatusSuccess).Length, b.header()+size)
				b.Mem.at(b.header(), size).want(size)
				if typ != verbs.UD {
					a.do(request{Op: verbs.OpWrite, Inline: fillBytes(make([]byte, size), size+1), Remote: b.Mem.remote()})
					ping(a, b)
					b.Mem.first(size).want(size + 1)
				}
			}
		})
	})
}

func TestRequestsAreCopiedAtPost(t *testing.T) {
	withMemory(t, func(f *fixture) {
		f.needRNR()
		a, b := f.pair(config{})
		data, sgl := fillBytes(make([]byte, 64), 1), a.Mem.first(64).fill(65).sgl()
		wrs := []verbs.SendWR{{ID: 1, Op: verbs.OpSend, Inline: data}, {ID: 2, Op: verbs.OpSend, SGL: sgl}}
		_, err := a.qp().PostSend(wrs...) // they wait for their receives
		f.must(err)
		clear(data)
		clear(sgl)
		clear(wrs)
		b.receive(1, b.Mem.first(64))
		b.receive(2, b.Mem.from(64))
		a.expect(a.SendCQ, 1, 2, verbs.StatusSuccess)
		b.expect(b.RecvCQ, 1, 2, verbs.StatusSuccess)
		b.Mem.first(128).want(1)
	})
}

func TestQPConnectedToItself(t *testing.T) {
	once(t, oneDevice, func(f *fixture) {
		f.eachMemory(func(f *fixture) {
			a, _ := f.ends(config{Size: 2 * mib}, config{})
			a.connect(a.Endpoint)
			for _, op := range bulkOps {
				transfer(op, a.Mem.first(8), a.Mem.at(mib, 8), int(op))
				transfer(op, a.Mem.first(mib), a.Mem.from(mib), 100+int(op))
			}
		})
	})
}

func TestSharedPDAndCQ(t *testing.T) {
	once(t, oneDevice, func(f *fixture) {
		a := f.newEnd(f.near, config{})
		b := f.newEnd(f.near, config{PD: a.PD, SendCQ: a.SendCQ, RecvCQ: a.SendCQ})
		f.join(a, b)
		b.receive(1, a.Mem.from(kib))
		a.post(send(1, b.Mem.first(kib).fill(1)))
		qps := map[verbs.Opcode]verbs.QPN{}
		for _, c := range a.take(a.SendCQ, 2) {
			equal(f, "status", c.Status, verbs.StatusSuccess)
			qps[c.Op] = c.QPN
		}
		equal(f, "the send's QP", qps[verbs.OpSend], a.Endpoint.QPN)
		equal(f, "the receive's QP", qps[verbs.OpRecv], b.Endpoint.QPN)
		a.Mem.at(kib, kib).want(1)
	})
}

func TestEmptyRegion(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.excuseIf(noEmptyRegion)
		a, b := f.pair(config{})
		empty, err := a.pd().RegMR(make([]byte, 64)[1:1], verbs.AccessAll)
		f.must(err)
		equal(f, "the region's length", empty.Remote().Length, 0)
		b.receive(1)
		f.must(second(a.qp().Do(f.ctx(), verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{empty.SGE(0, 0)}})))
		b.wantRecv(1, verbs.StatusSuccess)

		beyond := empty.Remote()
		beyond.Length = 1
		b.post(request{ID: 1, Op: verbs.OpRead, SGL: []span{b.Mem.first(1)}, Remote: beyond})
		b.wantSend(1, verbs.StatusRemoteAccess)
		f.must(empty.Close())
	})
}

// smoke moves short and long messages in every way.
func smoke(f *fixture) {
	f.eachMemory(func(f *fixture) {
		a, b := f.pair(config{Size: mib})
		for _, op := range bulkOps {
			for _, size := range []int{8, 5000, mib} {
				transfer(op, a.Mem.first(size), b.Mem.first(size), size+int(op))
			}
		}
		oneSided(b, a)
	})
}
