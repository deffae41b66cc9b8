//go:build interop && linux

package sandbox

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/test/netns"
)

func TestCommands(t *testing.T) {
	for _, u := range []user{root, nobody} {
		u.run(t, "hello", "hello, RDMA over shm")
		u.run(t, "weft devices", "roce_lo", "iwarp_lo")
		u.run(t, "weft doctor", "roce_lo: send, write and read work", "iwarp_lo: send, write and read work")
	}
}

func TestPerf(t *testing.T) {
	const perf = "weft perf write_bw --local --verify -n 10 -s 8192"
	nobody.run(t, perf, ": shm")
	nobody.run(t, perf+" -R", ": shm")
	nobody.run(t, "WEFT_SHM=off "+perf, ": roce")
	nobody.run(t, "WEFT_SHM=off "+perf+" -R", ": roce")
	nobody.run(t, perf+" -R -d iwarp_lo", ": iwarp")
}

func TestCPrograms(t *testing.T) {
	for _, c := range []struct{ server, client, want string }{
		{"ibv_rc_pingpong -g 0 -n 100 -c", "ibv_rc_pingpong -g 0 -n 100 -c 127.0.0.1", "100 iters in"},
		{"rping -s -a 127.0.0.1 -C 3 -V", "rping -c -a 127.0.0.1 -C 3 -V -v", "rdma-ping-2"},
	} {
		t.Run(strings.Fields(c.server)[0], func(t *testing.T) {
			var said bytes.Buffer
			server := nobody.command(t, "weft run "+c.server)
			server.Stdout, server.Stderr = &said, &said
			check(t, server.Start())
			connect(t, "weft run "+c.client, c.want)
			if err := server.Wait(); err != nil {
				t.Errorf("the server: %v\n%s", err, &said)
			}
		})
	}
}

// connect runs a client again while its server, which does not tell, is not listening yet.
func connect(t *testing.T, client, want string) {
	deadline := time.Now().Add(patience)
	for {
		out, err := nobody.command(t, client).CombinedOutput()
		if err == nil && bytes.Contains(out, []byte(want)) {
			return
		}
		early := bytes.Contains(out, []byte("Couldn't connect to")) || bytes.Contains(out, []byte("RDMA_CM_EVENT_REJECTED"))
		if !early || time.Now().After(deadline) {
			t.Fatalf("%s: %v\n%s", client, err, out)
		}
	}
}

// The suites would move to a network namespace of their own. Their variables tell them
// that the sandbox is one.
func TestSuites(t *testing.T) {
	const isolated = netns.EnvHost + "=net:outside " // The sandbox has no network.
	const conformance = isolated + "conformance.test -test.v -test.run "
	nobody.run(t, conformance+"^Test(Atomics|EmptyMessages)$/^(shm|wire|iwarp)$/two-processes/reg-reg",
		"PASS: TestAtomics/wire", "PASS: TestEmptyMessages/iwarp")
	nobody.run(t, conformance+"^TestPeerKilledDuringTransfer$/^shm$/two-processes/reg-reg", "PASS: TestPeerKilledDuringTransfer/shm")
	root.run(t, isolated+"rdmanet.test -test.v -test.run ^Test(HTTP|KilledPeer)$", "PASS: TestHTTP/shm", "PASS: TestKilledPeer")
	root.run(t, isolated+"cm.test -test.v -test.run ^TestLocalPeerDeath$", "PASS: TestLocalPeerDeath")
}

func TestNestedNamespaceIsExplained(t *testing.T) {
	out, err := netns.Unshare(root.command(t, "hello"), netns.Net).CombinedOutput()
	if err == nil || !bytes.Contains(out, []byte("only in a sandbox's first network namespace")) {
		t.Errorf("got %v:\n%s", err, out)
	}
}
