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
	"github.com/weft/weft/internal/tools/doctor/doctortest"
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

// cable joins 10.9.0.1 and fd09::1, on near, to .2 and ::2, on far, in process $0's namespace.
const cable = `
ip link add near mtu 9000 type veth peer name far mtu 9000 netns $0
ip address add 10.9.0.1/24 dev near; ip address add fd09::1/64 dev near nodad; ip link set near up
nsenter -t $0 -n sh -ec 'ip address add 10.9.0.2/24 dev far; ip address add fd09::2/64 dev far nodad; ip link set far up'
for i in $(seq 500); do
	ip link show near | grep -q 'state UP' && nsenter -t $0 -n ip link show far | grep -q 'state UP' && break
	sleep 0.01
done`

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
		pid := fmt.Sprint(serveElsewhere(t))
		execute(t, "sh", "-ec", cable, pid)
		execute(t, "nsenter", "-t", pid, "-n", "sh", "-ec", f.there)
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

func execute(t *testing.T, words ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", words, err, out)
	}
}

// serveElsewhere starts a server in a new network namespace, and returns its process ID.
func serveElsewhere(t *testing.T) int {
	cmd := exec.Command("unshare", "-n", "sh", "-ec", `ip link set lo up; exec "$0" doctor --serve`, os.Args[0])
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	notices, err := cmd.StderrPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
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
	return cmd.Process.Pid
}

// examine runs a script and then the doctor, and returns the first wanted finding.
func examine(t *testing.T, script, peer string, want ...string) (first *doctor.Finding) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "unshare", "-m", "sh", "-ec", script+"\n"+`exec "$0" doctor --json --wait 1s $1`, os.Args[0], peer)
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
