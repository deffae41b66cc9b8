//go:build interop && linux

package dropin

import (
	"bufio"
	"os"
	"os/exec"
	"testing"

	"github.com/weft/weft/test/netns"
)

// containers returns two hosts on a bridge that share only files. Middleware that finds a
// host name, processes or IPC in common takes its peer for a neighbour, and avoids the network.
func containers(t *testing.T) (a, b host) {
	t.Helper()
	hosts := scratch(t) + "/hosts"
	check(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost\n10.47.0.2 alpha\n10.47.0.3 beta\n"), 0o644))
	return join(t, newContainer(t, "alpha", hosts), newContainer(t, "beta", hosts))
}

func newContainer(t *testing.T, name, hosts string) host {
	t.Helper()
	const script = `mount -t proc proc /proc
		mount -t sysfs sysfs /sys
		mount -t tmpfs tmpfs /dev/shm
		mount --bind "$2" /etc/hosts
		mount --bind /dev/null /etc/resolv.conf
		hostname "$1"
		echo ready
		exec cat`
	holder := exec.Command("sh", "-ec", script, "sh", name, hosts)
	holder.Stderr = os.Stderr
	netns.Unshare(holder, netns.Net|netns.Mount|netns.UTS|netns.IPC|netns.PID)
	input, err := holder.StdinPipe()
	check(t, err)
	output, err := holder.StdoutPipe()
	check(t, err)
	check(t, holder.Start())
	t.Cleanup(func() { input.Close(); holder.Wait() })
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("the container %s did not start: %v", name, err)
	}
	h := host{pid: holder.Process.Pid, name: name}
	h.ip(t, "link set lo up")
	return h
}
