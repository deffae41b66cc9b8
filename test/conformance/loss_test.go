//go:build linux

package conformance

import (
	"fmt"
	"testing"

	"github.com/weft/weft/verbs"
)

// withFaults gives both ends faults in what they receive.
func withFaults(name, faults string) topology {
	return twoChildren(name, child{env: []string{"WEFT_FAULTS=" + faults}})
}

func TestPSNWrapsUnderFaults(t *testing.T) {
	rounds := 12
	if sparse() {
		rounds = 3
	}
	for _, topology := range []topology{
		withFaults("loss", "loss=0.05,seed=1"),
		withFaults("everything", "loss=0.03,duplicate=0.03,reorder=0.03,corrupt=0.03,ecn=0.01,seed=2"),
	} {
		for _, target := range []target{wire, wire.overIPv6()} {
			runIf(t, target, topology, *all || !target.variant, func(f *fixture) {
				f.eachOp(bulkOps, func(f *fixture, op verbs.Opcode) {
					// Each connection wraps once, so it takes many for a loss to fall there.
					for round := range rounds {
						c := config{Size: 200*kib + round, RTR: verbs.RTRAttr{MTU: 1024}, RTS: verbs.RTSAttr{PSN: 0xfffff0}}
						a, b := f.ends(c, c)
						a.Endpoint.PSN, b.Endpoint.PSN = c.RTS.PSN, c.RTS.PSN
						f.join(a, b)
						transfer(op, a.Mem, b.Mem, round)
						transfer(op, b.Mem, a.Mem, 100+round)
						a.do(operation(1, verbs.OpFetchAdd, a.Mem.first(8), b.Mem.first(8).fill(blank)))
						equal(f, "the sum of one add", b.Mem.word(), 1)
					}
				})
				for _, s := range []*site{f.near, f.far} {
					if counts := call(f, queryCounters, s, device); counts["faults_injected"] == 0 || counts["retransmits"] == 0 {
						f.Errorf("nothing was lost: %v", counts)
					}
				}
			})
		}
	}
}

// The answer to a repeated read may still be under way when the first has completed.
func TestRegionClosedAfterARepeatedRead(t *testing.T) {
	runOn(t, wire, withFaults("faults", "loss=0.02,duplicate=0.3,seed=1"), func(f *fixture) {
		a, b := f.pair(config{RTR: verbs.RTRAttr{MTU: 1024}})
		for range 200 {
			region := b.region(a.Mem.Length, verbs.AccessAll)
			a.do(operation(1, verbs.OpRead, a.Mem, region))
			b.close(region.MR)
		}
		ping(a, b)
	})
}

func TestUnreliableMessagesArriveWhole(t *testing.T) {
	test := func(f *fixture) {
		f.target.cable = nil // which is laid, and whose losses are no excuse here
		f.eachType(lossyTypes, func(f *fixture, typ verbs.QPType) {
			const count, slot = 100, 10 * kib
			a, b := f.pair(config{Type: typ, Size: (count + 1) * slot, RTR: verbs.RTRAttr{MTU: 1024}})
			length := func(i int) int { return map[verbs.QPType]int{verbs.UC: 5000, verbs.UD: 500}[typ] + i }
			a.Mem.fill(0)
			for i := range count + 1 {
				b.receive(uint64(i), b.Mem.at(i*slot, slot))
			}
			message := func(i int) request {
				return request{Op: verbs.OpSendImm, Imm: uint32(i), SGL: []span{a.Mem.at(i, length(i))}}
			}
			for i := range count {
				a.do(message(i))
			}
			last := -1
			f.must(eventually(func() error { // until one arrives that says that the rest have
				a.do(message(count))
				taken, _ := takeCompletions(b.site, takeArgs{b.RecvCQ, count + 1, glance})
				for _, c := range taken {
					i := int(c.Imm)
					if c.Status != verbs.StatusSuccess || i <= last && i != count || c.Length != b.header()+length(i) {
						f.Fatalf("after message %d came %+v", last, c)
					}
					b.Mem.at(int(c.ID)*slot+b.header(), length(i)).want(i)
					last = i
				}
				if last != count {
					return fmt.Errorf("the last message to arrive is %d", last)
				}
				return nil
			}))
		})
	}
	once(t, twoProcesses, test)
	runOn(t, wire, withFaults("faults", "loss=0.05,corrupt=0.05,seed=1"), test)
}
