package roce

import (
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/ib"
)

// rigPatience is a little more than the rig's Timeout × (Retries + 1).
const rigPatience = 2200 * time.Millisecond

// process is the owner of the rig's peer.
type process struct {
	location      Location
	stopped, gone bool
	answers       uint32
}

func (p *process) Locate(_, _ provider.GID, _ provider.QPN) Location { return p.location }

func (p *process) Ask(provider.QPN) Owner {
	if !p.stopped {
		p.answers++
	}
	return Owner{Present: !p.gone, Absent: p.gone, Answers: p.answers}
}

// rigBeside returns a rig with a write in flight to a process of its host.
func rigBeside(t *testing.T, p *process) *rig {
	r := newRig(t, provider.RC)
	r.host.Owners = p
	r.pair = r.newPair(provider.RC, 0x12)
	r.post(provider.OpWrite, 8)
	return r
}

// failsWithin checks that the request lasts for one time, and has failed after another. It returns the cause.
func (r *rig) failsWithin(least, most time.Duration) string {
	r.Helper()
	r.pass(least)
	r.completed()
	r.pass(most - least)
	return *r.completed(provider.StatusRetryExceeded)[0].Cause
}

func TestStoppedProcessIsWaitedForQuietly(t *testing.T) {
	p := &process{location: InWeft, stopped: true}
	r := rigBeside(t, p)
	r.pass(time.Second)
	r.take()
	r.pass(time.Hour)
	r.expect()
	p.stopped = false
	r.pass(2 * askStalledEvery)
	if len(r.take()) == 0 {
		t.Error("nothing was sent again once the process ran")
	}
	r.hear(ack(0, ib.ACK))
	r.completed(ok)
}

func TestDeadProcessFailsWithinASecond(t *testing.T) {
	for _, location := range []Location{OnThisHost, InWeft} {
		p := &process{location: location, stopped: true}
		r := rigBeside(t, p)
		r.host.Patience = time.Hour
		r.pass(time.Minute)
		p.gone = true
		if cause := r.failsWithin(0, time.Second); !strings.Contains(cause, "has died") {
			t.Errorf("the cause is %q", cause)
		}
	}
}

func TestRunningOrUnknownProcessGetsTheTimeout(t *testing.T) {
	for _, p := range []*process{{location: InWeft}, {location: OnThisHost, gone: true}, {location: Elsewhere, stopped: true}} {
		rigBeside(t, p).failsWithin(2*time.Second, rigPatience)
	}
}

func TestProcessThatResumesWithoutItsQPFails(t *testing.T) {
	p := &process{location: InWeft, stopped: true}
	r := rigBeside(t, p)
	r.pass(time.Minute)
	p.stopped = false
	r.failsWithin(2*time.Second, rigPatience+2*askStalledEvery)
}

func TestPatienceIsAFloorAndRetriesGoOn(t *testing.T) {
	r := newRig(t, provider.RC)
	r.host.Patience = 10 * time.Minute
	r.post(provider.OpWrite, 8)
	r.pass(9 * time.Minute)
	r.take()
	r.pass(mostRetry)
	r.expect("write only@0")
	r.failsWithin(59*time.Second, time.Minute)
}

func TestOnlyAPeerThatAnswersSmallPacketsIsBlamedOnTheMTU(t *testing.T) {
	for _, answers := range []bool{false, true} {
		r := newRig(t, provider.RC)
		attr := r.pair.Attr()
		r.host.conn(r.pair.Number()).qp.mtu = 4 * testMTU
		r.post(provider.OpWrite, 8)
		r.hear(ack(0, ib.ACK))
		r.completed(ok)
		r.post(provider.OpWrite, 4*testMTU)
		r.pass(attr.Timeout.Duration() * 4)
		if answers {
			r.hear(ack(0, ib.ACK))
		}
		if cause := r.failsWithin(0, rigPatience); strings.Contains(cause, "MTU") != answers {
			t.Errorf("a peer that answers (%v) gives %q", answers, cause)
		}
	}
}
