//go:build tools

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/tools/doctor"
	"github.com/weft/weft/test/doctortest"
	"github.com/weft/weft/test/netns"
)

// fault is something wrong with a host, or between two, and what the doctor must make of it.
type fault struct {
	name string
	// here is a script for the doctor's network and mount namespaces, which may export
	// variables. With a peer, there is one for the server's network namespace.
	here, there string
	bind        string // a UDP address that another program holds
	peer        string
	want        []string // patterns of package doctortest
	// cured is what the doctor finds after the command of the first wanted finding.
	cured string
}

// cable joins 10.9.0.1 and fd09::1, on near, to .2 and ::2, on far, in a new namespace.
func cable() netns.Peer {
	peer := netns.NewPeer("near", "far", "mtu 9000")
	netns.IP("address add 10.9.0.1/24 dev near", "address add fd09::1/64 dev near nodad")
	peer.Do(func() { netns.IP("address add 10.9.0.2/24 dev far", "address add fd09::2/64 dev far nodad") })
	peer.AwaitCarrier()
	return peer
}

// filter returns a script that applies a rule of nftables to arriving packets.
func filter(rule string) string {
	return "nft 'add table inet t; add chain inet t c { type filter hook prerouting priority raw; }; add rule inet t c " + rule + "'"
}

func translate(hook, rule string) string {
	return "nft 'add table ip t; add chain ip t c { type nat hook " + hook + " priority 0; }; add rule ip t c " + rule + "'"
}

// causeEach runs several at once, since most of their time is a wait for lost packets.
func causeEach(t *testing.T, faults []fault) {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	var running sync.WaitGroup
	slots := make(chan struct{}, 4)
	for _, f := range faults {
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(f.name, func(t *testing.T) { isolated(t, func() { f.cause(t) }) })
		})
	}
	running.Wait()
}

func (f fault) cause(t *testing.T) {
	t.Setenv(asWeft, "1")
	if f.bind != "" {
		conn, err := net.ListenPacket("udp4", f.bind)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	if f.there != "" {
		serveAt(t, cable(), f.there)
	}
	first := examine(t, f.here, f.peer, f.want...)
	if f.cured != "" {
		// Other commands could reach beyond the namespace.
		command, ok := strings.CutPrefix(first.Command, "sudo ip ")
		if !ok {
			t.Fatalf("the cure is %q", first.Command)
		}
		examine(t, "ip "+strings.ReplaceAll(command, "ADDRESS/PREFIX", "10.9.0.1/24"), f.peer, f.cured)
	}
}

// serveAt starts a server in the peer's namespace, and then runs a script there.
func serveAt(t *testing.T, peer netns.Peer, script string) {
	cmd := exec.Command(os.Args[0], "doctor", "--serve")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	notices, err := cmd.StderrPipe()
	peer.Do(func() { err = cmp.Or(err, cmd.Start()) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != exitInterrupted {
			t.Errorf("the server ended with %v", cmd.ProcessState)
		}
	})
	var word string
	if _, err := fmt.Fscan(notices, &word); word != "Waiting" {
		t.Fatalf("the server said %q (%v)", word, err)
	}
	var out []byte
	peer.Do(func() { out, err = exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput() })
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// examine runs a script and then the doctor, and returns the first wanted finding.
func examine(t *testing.T, script, peer string, want ...string) (first *doctor.Finding) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script+"\n"+`exec "$0" doctor --json --wait 1s $1`, os.Args[0], peer)
	netns.Unshare(cmd, netns.Mount)
	var notices strings.Builder
	cmd.Stderr, cmd.Env = &notices, append(os.Environ(), "TMPDIR="+t.TempDir())
	out, _ := cmd.Output()
	var got diagnosis
	if err := json.Unmarshal(out, &got); err != nil {
		t.Fatalf("%v in %s\n%s", err, out, &notices)
	}
	if err := doctortest.Match(got.Findings, want...); err != nil {
		t.Fatalf("%v\n%s", err, reportText(got.Findings))
	}
	healthy := got.Findings.Count(doctor.Broken) == 0
	if status := cmd.ProcessState.ExitCode(); got.Healthy != healthy || status != map[bool]int{false: exitFailure}[healthy] {
		t.Errorf("healthy is %v and the status is %d, for\n%s", got.Healthy, status, reportText(got.Findings))
	}
	return doctortest.Find(got.Findings, want[0])
}
