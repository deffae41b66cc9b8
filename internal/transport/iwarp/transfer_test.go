package iwarp_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/provider"
)

// positions returns every position of a stream that is near the seam of two FPDUs, and
// some others.
func positions(stream []byte) (list []int) {
	for start := 0; start < len(stream); {
		size := fpduSize(stream[start:])
		for i := 1; i <= size; i++ {
			if i < 100 || i > size-100 || i%4099 == 0 {
				list = append(list, start+i)
			}
		}
		start += size
	}
	return list
}

func TestPartialWrites(t *testing.T) {
	for _, size := range []int{short, 2*17_000 + 1} {
		script(t, fmt.Sprint(size), "", func(r *rig) {
			r.tcp.MSS = 17_020
			r.connect()
			post := func() {
				copy(r.region.Bytes(), noise[:size])
				r.post(provider.OpWrite, r.sge(0, size))
				r.post(provider.OpWrite, r.sge(0, 3))
			}
			post()
			r.completed(ok, ok)
			want := slices.Clone(r.take())
			r.heard = slices.Clone(want)
			if !bytes.Equal(payloads(r.segments()), slices.Concat(noise[:size], noise[:3])) {
				r.Fatal("the payloads are wrong")
			}
			for _, at := range positions(want) {
				r.tcp.Window = at
				post()
				done := len(r.completions(nil))
				if first := len(want) - 24; done > 0 && at < first || done > 1 && at < len(want) {
					r.Fatalf("%d requests are complete after %d bytes", done, at)
				}
				r.tcp.Window, r.heard = wide, make([]byte, 0, len(want)+1<<12)
				r.expectBytes(want)
				r.completed([]provider.Status{ok, ok}[done:]...)
			}
		})
	}
}

func payloads(list []segment) (all []byte) {
	for _, s := range list {
		all = append(all, s.data...)
	}
	return all
}

func TestPartialReads(t *testing.T) {
	for _, size := range []int{short, 17_001} {
		script(t, fmt.Sprint(size), "", func(r *rig) {
			r.connect()
			stream := func(msn int) []byte {
				return slices.Concat(
					segment{op: opSend, msn: uint32(msn), data: noise[msn:][:size]}.bytes(),
					segment{op: opWrite, tag: r.key(), offset: r.addr() + uint64(size), data: noise[msn+size:][:size]}.bytes())
			}
			for i, at := range positions(stream(0)) {
				r.postRecv(r.sge(0, size/3), r.sge(size/3, 0), r.sge(size/3, size))
				b := stream(i + 1)
				if r.say(b[:min(at, 20)]); at > 20 {
					r.say(b[20:at])
				}
				r.say(b[at:])
				r.completed(ok)
				r.holds(0, noise[i+1:][:2*size])
			}
			r.untouched(0, 2*size)
		})
	}
}

// A NIC may put a response's segments between those of its own requests.
func TestInterleavedResponse(t *testing.T) {
	for _, size := range []int{short, long} {
		script(t, fmt.Sprint(size), "", func(r *rig) {
			r.connect()
			r.postRecv(r.sge(0, 2*size))
			r.post(provider.OpRead, r.sge(2*size, 2*size))
			answer := response(r.expect(opRead)[0], nil)
			for _, at := range []int{0, size} {
				answer.more, answer.offset, answer.data = at == 0, uint64(at), noise[2*size+at:][:size]
				r.send(segment{op: opSend, msn: 1, more: at == 0, offset: uint64(at), data: noise[at:][:size]}, answer)
			}
			r.completed(ok, ok)
			r.holds(0, noise[:4*size])
		})
	}
}

func TestRegionCloses(t *testing.T) {
	regionGoes(t, func(r *rig) func() { return func() { r.table.Release(r.region) } }, ddp(1, 0), rdmap(1, 0))
}

// regionGoes takes the region away in the middle of each kind of transfer.
func regionGoes(t *testing.T, prepare func(*rig) (remove func()), write, read cause) {
	for op, want := range map[byte][]provider.Status{opWrite: nil, opSend: {provider.StatusLocalProtection}, opResponse: {provider.StatusLocalProtection}} {
		for _, at := range []int{20, 1000, long - 10} {
			script(t, fmt.Sprint("under opcode ", op, "/", at), "", func(r *rig) {
				remove := prepare(r)
				r.connect()
				s := r.good(op, long)
				if op == opSend {
					r.postRecv(r.sge(0, long))
				} else if op == opResponse {
					r.post(provider.OpRead, r.sge(0, long))
					s = response(r.expect(opRead)[0], s.data)
				}
				r.trickle(s.bytes()[:at])
				remove()
				r.say(s.bytes()[at:])
				r.completed(want...)
				r.untouched(0, at)
				if op == opResponse {
					r.expect()
				} else {
					r.terminated(map[byte]cause{opWrite: write, opSend: rdmap(0, 0)}[op])
				}
			})
		}
	}
	for _, mss := range []int{1000, 1 << 15} {
		script(t, fmt.Sprint("under the peer's read/", mss), "", func(r *rig) {
			remove := prepare(r)
			r.tcp.MSS, r.tcp.Window = mss, 5000
			r.connect()
			r.send(r.good(opRead, regionSize))
			remove()
			r.terminated(read)
		})
		script(t, fmt.Sprint("under a request/", mss), "", func(r *rig) {
			remove := prepare(r)
			r.tcp.MSS, r.tcp.Window = mss, 5000
			r.connect()
			copy(r.region.Bytes(), noise)
			r.post(provider.OpSend, r.sge(0, regionSize))
			r.post(provider.OpSend)
			remove()
			list := r.segments()
			if !bytes.HasPrefix(noise, payloads(list)) || !list[len(list)-1].more || len(r.heard) > 0 || r.end == nil {
				r.Errorf("%d FPDUs and %d bytes came, and the end is %v", len(list), len(r.heard), r.end)
			}
			r.completed(provider.StatusLocalProtection, flushed)
		})
	}
}

func TestDataPathDoesNotAllocate(t *testing.T) {
	for _, size := range []int{8, 1000, long} {
		r := newRig(t, "timeout=1h")
		r.tcp.MSS = 1 << 16
		r.connect()
		const runs = 20
		var rounds [][]byte
		for i := range uint32(runs + 3) {
			answer := segment{op: opResponse, tag: 1<<31 | (i + 1), data: noise[:size]}
			send := segment{op: opSend, msn: i + 1, data: noise[:size]}
			rounds = append(rounds, slices.Concat(answer.bytes(), send.bytes(), r.good(opWrite, size).bytes(), readRequest(i+1, r.key(), r.addr(), size).bytes()))
		}
		scratch, wcs := make([]byte, wide), make([]provider.WC, 0, 4)
		round := func() {
			r.postRecv(r.sge(0, size))
			for _, op := range [...]provider.Opcode{provider.OpSend, provider.OpWrite, provider.OpRead} {
				r.post(op, r.sge(0, size))
			}
			for _, part := range [...][]byte{rounds[0][:30], rounds[0][30:]} {
				must(r.peer.Write(part))
				r.settle()
			}
			rounds = rounds[1:]
			if must(r.peer.Read(scratch)) < 3*size || len(r.completions(wcs)) != 4 || len(r.events) > 0 {
				t.Fatal("a round has failed")
			}
		}
		round()
		round()
		if n := testing.AllocsPerRun(runs, round); n > 0 {
			t.Errorf("a round of %d bytes allocates %v times", size, n)
		}
		r.locked(r.setup.Close)
		r.host.Close()
	}
}
