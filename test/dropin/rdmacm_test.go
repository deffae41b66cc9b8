//go:build interop && linux

package dropin

import (
	"fmt"
	"os/exec"
	"testing"
)

func TestConnectionManager(t *testing.T) {
	dir := scratch(t)
	if out, err := exec.Command("cc", "-Wall", "-Wextra", "-Werror", "-o", dir+"/rdmacm", "testdata/rdmacm.c", "-lrdmacm", "-libverbs").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, setting := range []string{"WEFT_SHM=on", "WEFT_SHM=off", "WEFT_DEVICE=iwarp"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			newHost(t).start(t, dir, "weft run ./rdmacm", setting).succeeds(t)
		})
	}
}

// The server starts beside more addresses than it has descriptors, and gets its interface later.
func TestWildcardListener(t *testing.T) {
	for _, setting := range []string{"WEFT_DEVICE=roce", "WEFT_DEVICE=iwarp"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			server, dir := newHost(t), scratch(t)
			server.ip(t, "link add idle up type bridge")
			for i := range 150 {
				server.ip(t, fmt.Sprintf("address add 192.0.2.%d/32 dev idle", i+1))
			}
			p := server.start(t, dir, "ulimit -n 128 && exec weft run rping -s -P -a 0.0.0.0", setting)
			await(t, "the server is ready", func() bool { return p.ended() || server.listens() })
			server, client := join(t, server, newHost(t))
			for from, to := range map[host]string{client: server.address, server: "127.0.0.1"} {
				out := from.start(t, dir, "exec weft run rping -c -C 2 -V -v -a "+to, setting).succeeds(t)
				wantOutput(t, out, "ping data: rdma-ping-1:")
			}
		})
	}
}
