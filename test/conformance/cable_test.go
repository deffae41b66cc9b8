//go:build linux && tools

package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/test/tally"
	"github.com/weft/weft/verbs"
)

// This checks the harness: that the lossy targets are what their names say.
func TestCablesLoseSinglePackets(t *testing.T) {
	test := func(f *fixture) {
		c := f.target.cable
		a, b := f.pair(config{Size: 8 * mib}) // 2,048 packets or more
		transfer(verbs.OpWrite, a.Mem, b.Mem, 1)
		transfer(verbs.OpWrite, b.Mem, a.Mem, 2)
		a.awaitCounter(a.QP, "retransmits", 1)
		b.awaitCounter(b.QP, "retransmits", 1)
		c.atBothEnds(func(end int) {
			packets, bytes, err := c.dropped()
			if packets == 0 || bytes > packets*(int(a.Endpoint.MTU)+100) {
				f.Errorf("end %d dropped %d packets with %d bytes (%v)", end, packets, bytes, err)
			}
		})
	}
	for _, target := range targets {
		if target.lossy() {
			runIf(t, target, twoProcesses, !sparse() || target.name == sparseCable, test)
		}
	}
}

// This checks the harness: that only the loss of the very NAK that a case waits for excuses it.
func TestCablesRecordLostNAKs(t *testing.T) {
	runOn(t, onCable("veth-no-naks", noNAKsCable), twoProcesses, func(f *fixture) {
		watchful, _ := f.watchful()
		refused, refuser := f.pair(config{RTS: watchful})
		unanswered, gone := f.pair(config{RTS: watchful})
		closeQP(gone)
		refused.post(operation(1, verbs.OpRead, refused.Mem, refuser.Mem.at(1, refuser.Mem.Length)))
		unanswered.post(send(1))
		refused.wantSend(1, verbs.StatusRetryExceeded)
		unanswered.wantSend(1, verbs.StatusRetryExceeded)
		equal(f, "a NAK to another QP excuses", unanswered.lostNAK(verbs.StatusRemoteAccess), false)
		equal(f, "a NAK with another status excuses", refused.lostNAK(verbs.StatusRemoteInvalid), false)
		equal(f, "the lost NAK excuses", refused.lostNAK(verbs.StatusRemoteAccess), true)
		equal(f, "the lost NAK excuses twice", refused.lostNAK(verbs.StatusRemoteAccess), false)
	})
}

var noNAKsCable = &cable{number: 8, mtu: 1500, loss: 100, onlyNAKs: true}

func TestPathThatDropsLargePackets(t *testing.T) {
	runOn(t, onCable("veth-narrow", narrowCable), twoProcesses, func(f *fixture) {
		watchful, _ := f.watchful()
		var ends []*end
		for _, op := range bulkOps { // all at once, since each costs a second
			a, b := f.pair(config{RTS: watchful})
			transfer(op, a.Mem.first(kib), b.Mem.first(kib), 1)
			b.receive(1, b.Mem)
			a.post(operation(1, op, a.Mem, b.Mem))
			ends = append(ends, a)
		}
		for i, a := range ends {
			if c := a.wantSend(1, verbs.StatusRetryExceeded); !strings.Contains(c.Text, "MTU") {
				f.Errorf("the cause of a failed %v does not name the MTU: %s", bulkOps[i], c.Text)
			}
		}
		a, b := f.pair(config{RTR: verbs.RTRAttr{MTU: 1024}}) // as advised
		for _, op := range bulkOps {
			transfer(op, a.Mem, b.Mem, int(op))
		}
	})
}

var narrowCable = &cable{number: 7, mtu: 9000, most: 1500}

func TestSampleCrossesCables(t *testing.T) {
	cases := strings.Join(slices.Concat(sample, streamSample), "|")
	if !*all && *kernel == "" { // or the cases cross by themselves, or cannot
		tally.Merge(rerun(t, child{env: []string{envCables + "=1"}, namespaces: netns.Net}, "^("+cases+")$/veth"))
	}
}
