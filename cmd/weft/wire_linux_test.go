package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/test/netns"
)

var isolated = netns.Run

// onBothPaths runs the test over shared memory, and then over the wire.
func onBothPaths(t *testing.T, test func(t *testing.T, path string)) {
	isolated(t, func() {
		for path, shm := range map[string]string{"shm": "on", "roce": "off"} {
			t.Run(path, func(t *testing.T) {
				t.Setenv("WEFT_SHM", shm)
				test(t, path)
			})
		}
	})
}

// runsLocally checks every byte. It also fails if the command reports a loss.
func runsLocally(t *testing.T, path string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		out := start(t, "perf "+command+" --local --json --verify -n 20").succeeds(t)
		if !strings.Contains(out, `"path":"`+path+`"`) || !strings.Contains(out, `"iterations":`) {
			t.Errorf("%s printed %s, want a result on the path %s", command, out, path)
		}
	}
}

var everyTest = []string{"send_bw", "send_lat", "write_bw", "write_lat", "read_bw", "read_lat", "atomic_bw", "atomic_lat"}

func TestWire(t *testing.T) {
	isolated(t, func() {
		t.Setenv("WEFT_SHM", "off")
		runsLocally(t, "roce", everyTest...)
		runsLocally(t, "roce", "write_bw -b -q 2 -m 256", "send_bw -c UC -s 1K", "send_bw -c UD -s 1K", "send_lat -c UD -e")
	})
}

func TestLocalPassesTheEnvironmentOn(t *testing.T) {
	isolated(t, func() {
		t.Setenv("WEFT_SHM", "off")
		t.Setenv("WEFT_FAULTS", "loss=0.02,seed=1")
		runsLocally(t, "roce", "write_bw -s 64K -m 1024")

		// Faults strike on arrival, so only the server's can lose these.
		t.Setenv("WEFT_FAULTS", "loss=0.5,seed=1")
		_, notices, status := start(t, "perf send_bw --local --verify -c UD -s 64 -n 60").finish()
		if status != 0 || !strings.Contains(notices, "of the client's 60 messages of 64 bytes were lost") {
			t.Errorf("got the status %d and %q", status, notices)
		}
	})
}

func TestConnectionManager(t *testing.T) {
	onBothPaths(t, func(t *testing.T, path string) {
		for _, test := range append(everyTest, "send_bw -b -q 3 -m 512", "send_bw -c UD -s 1K -q 2", "send_lat -c UD") {
			runsLocally(t, path, test+" -R")
		}

		const args = "perf read_bw -R -n 9"
		server, address := startServer(t, args)
		for _, table := range []string{start(t, args+address).succeeds(t), server.succeeds(t)} {
			if !strings.Contains(table, "rdma_cm QPs     : ON") {
				t.Errorf("got the table\n%s", table)
			}
		}
		start(t, args+address).failsWith(t, exitFailure, "start `weft perf read_bw -R` there first")
	})
}

// The server of a one-sided test posts nothing, so only its probes can tell it.
func TestConnectionManagerNoticesDeath(t *testing.T) {
	onBothPaths(t, func(t *testing.T, _ string) {
		const args = "perf write_bw -R -D 1000"
		server, address := startServer(t, args)
		client := start(t, args+address)
		client.awaitTable(t)
		send(t, client.Process.Pid, syscall.SIGKILL)
		client.finish()
		server.failsWith(t, exitFailure, "the peer left")
	})
}

func TestTrafficClass(t *testing.T) {
	keepClass(t, "write_bw -s 64", "send_bw -s 64 -c UD", "read_lat -R")
}

func keepClass(t *testing.T, commands ...string) {
	isolated(t, func() {
		t.Setenv("WEFT_SHM", "off")
		const class = 104
		for _, command := range commands {
			dir := t.TempDir()
			t.Setenv("WEFT_PCAP", dir+"/%p.pcap")
			runsLocally(t, "roce", fmt.Sprint(command, " --tclass ", class))
			files, _ := filepath.Glob(dir + "/*.pcap")
			if len(files) != 2 {
				t.Fatalf("%s: the captures are %v, want one for each end", command, files)
			}
			if got := classesIn(t, files[0]); len(got) != 1 || got[class] < 20 {
				t.Errorf("%s: the packets by class are %v, want all in %d", command, got, class)
			}
		}
	})
}

// classesIn counts a capture's packets by traffic class, leaving out the ECN bits
// and connection management.
func classesIn(t *testing.T, file string) map[byte]int {
	const fileHeader, recordHeader, ethernet, destQP = 24, 16, 14, 20 + 8 + 5
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	classes := map[byte]int{}
	for data = data[fileHeader:]; len(data) > 0; data = data[recordHeader+binary.LittleEndian.Uint32(data[8:]):] {
		if ip := data[recordHeader+ethernet:]; string(ip[destQP:][:3]) != "\x00\x00\x01" {
			classes[ip[1]&^3]++
		}
	}
	return classes
}
