//go:build !race

package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// status returns a number from /proc/pid/status.
func status(pid int, name string) (value int) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), name+":")
	must(fmt.Sscan(rest, &value))
	return value
}

func countDescriptors(pid int) int { return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)))) }

// cpuTime adds up the time that a process's threads have run.
func cpuTime(pid int) (total time.Duration) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		var ran time.Duration
		must(fmt.Sscan(string(must(os.ReadFile(path))), &ran))
		total += ran
	}
	return total
}

func TestIdleConnectionCostsNoCPU(t *testing.T) {
	c := newClient(t, 100)
	c.useAll(t)
	c.wantIdleServer(t)
}

func (c *client) wantIdleServer(t *testing.T) {
	// Lanes take 100 ms to come to rest, and Go gives memory back in its own time.
	share, before := 1.0, time.Duration(0)
	for try := 0; try < 10 && share > 0.01; try++ {
		start := time.Now()
		before = cpuTime(c.server.Pid)
		time.Sleep(500 * time.Millisecond)
		share = float64(cpuTime(c.server.Pid)-before) / float64(time.Since(start))
	}
	t.Logf("the idle server used %.3f%% of a core", 100*share)
	if before == 0 || share > 0.01 {
		t.Errorf("want under 1%%, of a server that has run (%v)", before)
	}
	c.echo(t, 0, 8, 1)
}

func TestThousandIWARPConnections(t *testing.T) {
	const count = 1000
	goroutines := runtime.NumGoroutine()
	c := newStreamClient(t, count)
	c.useAll(t)
	c.echoOnAll(t)
	if more := runtime.NumGoroutine() - goroutines; more > 10 {
		t.Errorf("the client has %d more goroutines", more)
	}
	pid := c.server.Pid
	kib, descriptors, threads := status(pid, "VmHWM"), countDescriptors(pid), status(pid, "Threads")
	t.Logf("server: at most %d MiB resident, %d descriptors, %d threads", kib>>10, descriptors, threads)
	if kib > 64<<10 || descriptors > count+32 || threads > runtime.GOMAXPROCS(0)+16 {
		t.Error("want at most 64 MiB, a descriptor for each connection, and no thread")
	}
	c.wantIdleServer(t)
}

// echoOnAll has a message in flight on every QP at once.
func (c *client) echoOnAll(t *testing.T) {
	for i, qp := range c.qps {
		must(qp.PostSend(verbs.SendWR{Op: verbs.OpSend, Flags: verbs.FlagUnsignaled, Inline: fmt.Append(nil, i)}))
	}
	for range c.qps {
		must(c.cq.Wait(t.Context(), c.wcs[:]))
		wc := c.wcs[0]
		if wc.Err() != nil || string(c.received(wc)) != fmt.Sprint(wc.ID/depth) {
			t.Fatalf("wrong echo: %+v: %v", wc, wc.Err())
		}
		c.postRecv(wc.ID)
	}
}
