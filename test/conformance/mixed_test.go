//go:build linux && tools

package conformance

import (
	"testing"

	"github.com/weft/weft/verbs"
)

// The end that has shared memory must learn that the other has none, whichever is first.
func TestMixedEndsAgreeOnTheWire(t *testing.T) {
	for _, target := range []target{wire, wire.overIPv6(), veth1500} {
		runOn(t, target, seated, func(f *fixture) {
			f.near, f.far = f.spawnAt(seat{shm: true}), f.spawnAt(seat{})
			f.eachType(connectedTypes, func(f *fixture, typ verbs.QPType) {
				for range 2 {
					a, b := f.pair(config{Type: typ})
					for _, op := range dataOps(typ) {
						transfer(op, a.Mem, b.Mem, int(op))
						transfer(op, b.Mem, a.Mem, 100+int(op))
					}
					f.near, f.far = f.far, f.near
				}
			})
		})
	}
}

func TestOneDeviceTakesBothPaths(t *testing.T) {
	runOn(t, veth1500, seated, func(f *fixture) {
		home := f.spawnAt(seat{shm: true})
		c, d := f.join(f.newEnd(home, config{}), f.newEnd(f.spawnAt(seat{shm: true, abroad: true}), config{}))
		f.target.path = verbs.PathShm
		a, b := f.join(f.newEnd(home, config{PD: c.PD, SendCQ: c.SendCQ}), f.newEnd(f.spawnAt(seat{shm: true}), config{}))
		for _, op := range bulkOps {
			transfer(op, a.Mem, b.Mem, int(op))
			transfer(op, c.Mem, d.Mem, int(op))
		}
	})
}

func TestDatagramsOnBothPaths(t *testing.T) {
	for _, target := range bothVersions {
		runOn(t, target, seated, func(f *fixture) {
			const each = 20
			hub := f.newDatagramEnd(f.spawnAt(seat{shm: true}))
			var peers []*end
			for _, s := range []seat{{shm: true}, {}, {shm: true, abroad: true}} {
				peers = append(peers, f.newDatagramEnd(f.spawnAt(s)).aim(hub.Endpoint))
				peers[len(peers)-1].receiveMany(0, each, peers[len(peers)-1].Mem)
			}

			// One batch goes to the peers in turn, and completes in order.
			var batch []request
			for i := range each * len(peers) {
				to := peers[i%len(peers)].Endpoint
				batch = append(batch, request{
					ID: uint64(i), Op: verbs.OpSendImm, Imm: uint32(i), SGL: []span{hub.Mem.first(100).fill(1)},
					AH: hub.newAH(verbs.AHConfig{GID: to.GID}), QPN: to.QPN,
				})
			}
			hub.post(batch...)
			hub.expect(hub.SendCQ, 0, len(batch), verbs.StatusSuccess)
			for p, e := range peers {
				for i, c := range e.expect(e.RecvCQ, 0, each, verbs.StatusSuccess) {
					equal(f, "the datagram's place in the batch", int(c.Imm), i*len(peers)+p)
				}
				e.Mem.at(verbs.GRHSize, 100).want(1)
				equal(f, "packets from the wire", e.counter(e.QP, "packets_received"), uint64(min(p, 1)*each))
			}

			// The peers all answer, and each one's datagrams keep their order.
			hub.receiveMany(0, len(batch), hub.Mem)
			for i := range batch {
				peers[i%len(peers)].post(request{Op: verbs.OpSendImm, Imm: uint32(i)})
			}
			heard := make([]int, len(peers))
			for _, c := range hub.expect(hub.RecvCQ, 0, len(batch), verbs.StatusSuccess) {
				p := int(c.Imm) % len(peers)
				equal(f, "the sender's QP", c.SrcQPN, peers[p].Endpoint.QPN)
				equal(f, "the datagram's place among its sender's", int(c.Imm)/len(peers), heard[p])
				heard[p]++
			}
			equal(f, "packets from the wire", hub.counter(hub.QP, "packets_received"), 2*each)
			wantNoMore(append(peers, hub)...)
		})
	}
}
