//go:build tools

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/test/netns"
)

// wantDatagrams checks a JSON document. A bandwidth test may lose messages, and then says so.
func (p process) wantDatagrams(t *testing.T, path string, sizes ...int) {
	t.Helper()
	stdout, stderr, status := p.finish()
	var doc struct {
		Test, Path string
		Results    []struct {
			Bytes, Iterations int
			Lost              *int
			Latencies         *struct{} `json:"lat_ns"`
		}
	}
	if err := json.Unmarshal([]byte(stdout), &doc); err != nil || status != 0 {
		t.Fatalf("%v: status %d, %v: %s", p.Args[1:], status, err, stderr)
	}
	var got []int
	right, streams := strings.Contains(path, doc.Path) && doc.Path != "", strings.HasSuffix(doc.Test, "_bw")
	for _, r := range doc.Results {
		got = append(got, r.Bytes)
		right = right && r.Iterations > 0 && streams == (r.Lost != nil) && streams == (r.Latencies == nil) &&
			(!streams || *r.Lost == 0 || strings.Contains(stderr, fmt.Sprint(*r.Lost, " of the client's")))
	}
	if !right || !slices.Equal(got, sizes) {
		t.Errorf("%v: got %s%s, want the path %s and the sizes %v", p.Args[1:], stdout, stderr, path, sizes)
	}
}

func TestDatagramsLocally(t *testing.T) {
	const raw = "xdp or packet" // by the user's rights
	for _, c := range []struct {
		args, path string
		sizes      []int
	}{
		{"raw_bw -n 100", raw, []int{1514}},
		{"raw_lat -n 5 -a", raw, []int{64, 128, 256, 512, 1024}},
		{"udp_bw -n 100", raw, []int{1472}},
		{"udp_bw -D 0.01 -l 1 -s 1", raw, []int{1}},
		{"udp_lat -n 5 -s 65507", raw, []int{65507}},
		{"udp_bw --kernel -n 20", "socket", []int{1472}},
		{"udp_bw --kernel -n 20 -l 8 -s 64", "socket", []int{64}},
		{"udp_lat --kernel -D 0.01", "socket", []int{2}},
	} {
		start(t, "perf "+c.args+" --local --json").wantDatagrams(t, c.path, c.sizes...)
	}
	t.Setenv("WEFT_XDP", "off")
	table := start(t, "perf udp_lat --local -n 20 --histogram").succeeds(t)
	for _, want := range []string{"UDP Latency Test", "Path            : packet\n", "remote address: 198.18.0.11:", "t_typical"} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in\n%s", want, table)
		}
	}
}

// The ends set up over loopback, and send over a veth pair.
func TestDatagramsBetweenTwoCommands(t *testing.T) {
	isolated(t, func() {
		netns.IP("link add left index 101 type veth peer name right index 102", "link set left up", "link set right up")
		pair := func(test, serverFlags, clientFlags string) (server, client process) {
			server, address := startServer(t, "perf "+test+" -n 20 --json "+serverFlags)
			return server, start(t, "perf "+test+" -n 20 --json "+clientFlags+address)
		}
		const left, right = "-d roce_left --address ", "-d roce_right --address "

		server, client := pair("raw_bw -s 60", "-d roce_left", "-d roce_right -l 3 -t 4")
		client.wantDatagrams(t, "packet", 60)
		server.wantDatagrams(t, "packet", 60)

		server, client = pair("udp_bw", left+"fd00::1/64", right+"fd00::2/64")
		client.wantDatagrams(t, "packet", 1452)
		server.wantDatagrams(t, "packet", 1452)

		server, client = pair("udp_lat", left+"fd00::1/64", right+"10.0.0.2/24")
		client.failsWith(t, exitFailure, "one IP version")
		server.failsWith(t, exitFailure, "one IP version")

		server, client = pair("udp_lat", left+"10.0.1.1/24", right+"10.0.0.2/24")
		client.failsWith(t, exitFailure, "or a gateway")
		server.failsWith(t, exitFailure, "the peer left")

		server, client = pair("udp_lat", left+"10.0.0.1/24", "--kernel")
		client.failsWith(t, exitFailure, `"udp_lat --kernel" here`)
		server.failsWith(t, exitFailure, "the ends disagree")
	})
}

func TestLocalDatagramsLeaveNothing(t *testing.T) {
	for victim, want := range []string{"", "the local client failed: signal: killed", "the local server failed: signal: killed"} {
		command := start(t, "perf udp_lat --local -D 1000")
		command.awaitTable(t)
		client := childOf(t, command.Process.Pid)
		pids := []int{command.Process.Pid, client, childOf(t, client)}
		networks := map[string]bool{}
		for _, pid := range pids {
			name, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
			networks[name] = true
		}
		if len(networks) != len(pids) {
			t.Errorf("the networks are %v", networks)
		}
		if cores := status(pids[1], "Cpus_allowed_list") + status(pids[2], "Cpus_allowed_list"); strings.ContainsAny(cores, ",-") {
			t.Errorf("the ends may run on %s", cores)
		}
		send(t, pids[victim], syscall.SIGKILL)
		if victim == 0 {
			command.finish()
		} else {
			command.failsWith(t, exitFailure, want)
		}
		for _, pid := range pids {
			awaitExit(t, pid)
		}
	}
}

func TestBadDatagramInput(t *testing.T) {
	for args, want := range map[string]string{
		"raw_bw --local -s 59":                  "-s is 59",
		"raw_bw --local -s 1515":                "give at most 1514",
		"raw_bw --local -l 200":                 "raise -t",
		"raw_bw --local --kernel":               "unknown flag",
		"raw_lat --local -d roce_lo":            "a network of its own",
		"raw_lat -d iwarp_lo":                   "no raw packets",
		"udp_lat --local -l 2":                  "unknown shorthand",
		"udp_bw --local -s 64K":                 "from 1 to 65507",
		"udp_bw --local -l 0":                   "-l is 0",
		"udp_bw --local -l 2000":                "from 1 to 1024",
		"udp_bw -d roce_lo":                     "--address 10.0.0.5/24",
		"udp_bw -d roce_lo --address 10.0.0.5":  "with its prefix",
		"udp_bw -d roce_lo --gateway near":      "a router's IP address",
		"udp_bw --kernel --address 10.0.0.5/24": "drop -d, -i, --address",
	} {
		start(t, "perf "+args).failsWith(t, exitFailure, want)
	}
}
