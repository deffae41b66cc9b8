package sharing

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// sendLater sends a message, and gives the outcome.
func (e end) sendLater(t *testing.T) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		outcome <- e.send(ctx, maxMessage)
	}()
	return outcome
}

func TestStoppedPeerIsWaitedForAndADeadOneIsNot(t *testing.T) {
	t.Setenv("WEFT_SHM", "off")
	dev := must(verbs.Open("roce_lo"))
	defer dev.Close()
	resumed, killed := startChild(t, dev), startChild(t, dev)
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	before := descriptors()
	resumed.stop()
	killed.stop()
	toResumed, toKilled := resumed.sendLater(t), killed.sendLater(t)
	select {
	case err := <-toResumed:
		t.Fatalf("a send to a stopped process gave %v", err)
	case err := <-toKilled:
		t.Fatalf("a send to a stopped process gave %v", err)
	case <-time.After(3 * retryBudget):
	}
	resumed.resume()
	if err := <-toResumed; err != nil {
		t.Errorf("once the process ran, the send gave %v", err)
	}
	killed.kill()
	if err := <-toKilled; err == nil || !strings.Contains(err.Error(), "has died") {
		t.Errorf("once the process was dead, the send gave %v", err)
	}
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors are left open", after-before)
	}
}

func TestRunningPeerWithoutTheQPFails(t *testing.T) {
	t.Setenv("WEFT_SHM", "off")
	for _, floor := range []time.Duration{0, 2 * retryBudget} {
		t.Setenv("WEFT_PATIENCE", floor.String())
		dev := must(verbs.Open("roce_lo"))
		defer dev.Close()
		e, unconnected := newEnd(dev), newEnd(dev)
		check(e.connect(unconnected.qp.Endpoint()))
		start := time.Now()
		err := <-e.sendLater(t)
		took := time.Since(start)
		if err == nil || errors.Is(err, context.DeadlineExceeded) || took < max(floor, retryBudget) {
			t.Errorf("with a floor of %v, the send gave %v after %v", floor, err, took)
		}
	}
}
