//go:build interop && linux

package dropin

import (
	"strings"
	"testing"
)

// TestSleepers covers a thread that waits in ibv_get_cq_event for another process.
func TestSleepers(t *testing.T) {
	dir := scratch(t)
	compile(t, "cc", "-pthread", "-o", dir+"/sleepers", "testdata/sleepers.c", "-libverbs")
	for name := range strings.FieldsSeq("one-hop cancelled interrupted restarted interrupted-at-work left-by-a-jump") {
		t.Run(name, func(t *testing.T) { newHost(t).start(t, dir, "weft run ./sleepers "+name).succeeds(t) })
	}
}

// TestThreads covers threads that share QPs and CQs.
func TestThreads(t *testing.T) {
	dir := scratch(t)
	compile(t, "cc", "-pthread", "-o", dir+"/threads", "testdata/threads.c", "-libverbs")
	for name := range strings.FieldsSeq("shared replies windows-between-sends") {
		t.Run(name, func(t *testing.T) { newHost(t).start(t, dir, "weft run ./threads "+name).succeeds(t) })
	}
}
