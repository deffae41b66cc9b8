package iwarp_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/internal/faults"
	"github.com/weft/weft/internal/provider"
)

// The region's first quarter never changes, and is the source of all that the host sends.
// Each of the others is the target of one kind of message.
const (
	quarter                       = regionSize / 4
	writeZone, sendZone, readZone = quarter, 2 * quarter, 3 * quarter
)

// model is a peer that knows what the host must say and hold.
type model struct {
	*rig
	random *rand.Rand
	want   []byte // the region, once all has arrived
	outbox []byte

	sends, reads         uint32
	requests, replies    []message // that the host owes
	hostSends, hostReads uint32
	partial              []byte
	due                  [2][]provider.WC // of the send queue and the receive queue
	unposted             [][]provider.SGE
}

type message struct {
	op   byte
	data []byte // of a read, its answer
}

func TestRandomWorkload(t *testing.T) {
	for seed := range uint64(24) {
		script(t, fmt.Sprint(seed), []string{"", "crc=off"}[seed%2], func(r *rig) {
			m := &model{rig: r, random: rand.New(rand.NewPCG(seed, 0)), want: make([]byte, regionSize)}
			r.noCRC, r.tcp.MSS = seed%2 == 1, []int{100, 1460, 20_000, 65_483}[seed/2%4]
			r.connect()
			r.faults.Store(&faults.Spec{Loss: float64(seed%3) / 4, Seed: seed})
			copy(m.want, noise[:quarter])
			copy(r.region.Bytes(), m.want)
			for range 4 {
				r.polls = m.random.IntN(2) == 0
				r.host.Watch(!r.polls)
				for range 40 {
					r.tcp.Window = 500 + m.size()*3
					m.step()
				}
				for i := 0; len(m.outbox)+len(m.replies)+len(m.requests)+len(m.due[0])+len(m.due[1]) > 0; i++ {
					if m.provide(); i == 1000 {
						r.Fatalf("%d bytes, %d replies and %d requests are stuck", len(m.outbox), len(m.replies), len(m.requests))
					}
					m.outbox = m.say(m.outbox)
					m.hear()
				}
				r.holds(0, m.want)
			}
			r.untouched(0, regionSize)
			r.noEvent()
		})
	}
}

func (m *model) size() int { return m.random.IntN([]int{4, 300, quarter, quarter}[m.random.IntN(4)]) }

func (m *model) step() {
	size := m.size()
	at, data := m.random.IntN(quarter-size), noise[m.random.IntN(regionSize):][:size]
	split := func(at int) []provider.SGE {
		first := m.random.IntN(size + 1)
		return [][]provider.SGE{{m.sge(at, size)}, {m.sge(at, first), m.sge(at+first, size-first)}}[m.random.IntN(2)]
	}
	request := func(op provider.Opcode, k message, sgl ...provider.SGE) {
		m.requests, m.due[0] = append(m.requests, k), append(m.due[0], provider.WC{Op: op, Length: uint32(size)})
		m.post(op, sgl...)
	}
	switch m.random.IntN(9) {
	case 0:
		request(provider.OpSend, message{opSend, m.want[at:][:size]}, split(at)...)
	case 1:
		request(provider.OpWrite, message{opWrite, m.want[at:][:size]}, split(at)...)
	case 2:
		copy(m.want[readZone+at:], data)
		request(provider.OpRead, message{opRead, data}, m.sge(readZone+at, size))
	case 3:
		copy(m.want[writeZone+at:], data)
		m.queue(segment{op: opWrite, tag: m.key(), offset: m.addr() + uint64(writeZone+at), data: data})
	case 4:
		copy(m.want[sendZone+at:], data)
		m.sends, m.unposted = m.sends+1, append(m.unposted, split(sendZone+at))
		m.due[1] = append(m.due[1], provider.WC{Op: provider.OpRecv, Length: uint32(size)})
		m.queue(segment{op: opSend, msn: m.sends, data: data})
	case 5:
		m.reads, m.replies = m.reads+1, append(m.replies, message{opResponse, m.want[at:][:size]})
		m.outbox = append(m.outbox, readRequest(m.reads, m.key(), m.addr()+uint64(at), size).bytes()...)
	case 6:
		m.provide()
	case 7:
		m.hear()
	}
	n := min(len(m.outbox), 2*m.size())
	m.outbox = m.outbox[n-len(m.say(m.outbox[:n])):]
}

// provide posts the oldest receive that a send needs.
func (m *model) provide() {
	if len(m.unposted) > 0 {
		m.postRecv(m.unposted[0]...)
		m.unposted = m.unposted[1:]
	}
}

// queue cuts a message into segments of any size.
func (m *model) queue(s segment) {
	for rest := s.data; ; s.offset += uint64(len(s.data)) {
		n := min(len(rest), m.size(), 65_000)
		s.data, s.more, rest = rest[:n], n < len(rest), rest[n:]
		if m.outbox = append(m.outbox, s.bytes()...); !s.more {
			return
		}
	}
}

// hear checks what the host has said and completed.
func (m *model) hear() {
	for _, s := range m.segments() {
		owed := &m.requests
		if s.op == opResponse {
			owed = &m.replies
		}
		k := (*owed)[0]
		want := segment{op: k.op, offset: uint64(len(m.partial))}
		switch k.op {
		case opWrite:
			want.tag, want.offset = peerKey, want.offset+peerAddr
		case opResponse:
			want.tag = peerSink
		case opSend:
			if want.msn = m.hostSends + 1; !s.more {
				m.hostSends++
			}
		case opRead:
			m.hostReads++
			want.queue, want.msn = 1, m.hostReads
			m.queue(response(s, k.data))
			k.data = append(s.data[:12:12], readRequest(0, peerKey, peerAddr, len(k.data)).data[12:]...)
		}
		if s.op != want.op || s.tag != want.tag || s.queue != want.queue || s.msn != want.msn || s.offset != want.offset {
			m.Fatalf("the host sent %.8x, want %.8x", s.bytes()[:20], want.bytes()[:20])
		}
		if m.partial = append(m.partial, s.data...); !s.more {
			if !bytes.Equal(m.partial, k.data) {
				m.Fatalf("a message with opcode %d has the wrong %d bytes", s.op, len(m.partial))
			}
			m.partial, *owed = m.partial[:0], (*owed)[1:]
		}
	}
	for _, wc := range m.completions(nil) {
		due := &m.due[wc.Op/provider.OpRecv]
		if want := (*due)[0]; wc.Status != ok || wc.Op != want.Op || wc.Length != want.Length {
			m.Fatalf("completed %+v, want %+v", wc, want)
		}
		*due = (*due)[1:]
	}
}
