//go:build linux

// Bare runs a command as on the barest machine: with go, make and sh for programs, no capability,
// and no user namespaces. That machine's default route leads nowhere, and the run fails if a packet takes it.
//
//	go run ./test/netns/bare make test
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weft/weft/test/netns"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: bare COMMAND...")
	}
	netns.Enter(netns.User | netns.Net)
	netns.IP("link add eth0 type veth peer name nowhere",
		"link set eth0 addrgenmode none up",
		"link set nowhere addrgenmode none up",
		"address add 192.168.77.2/24 dev eth0",
		"route add default via 192.168.77.1")
	if err := errors.Join(run(os.Args[1:]), wantSilence()); err != nil {
		log.Fatal(err)
	}
}

func run(words []string) error {
	programs, err := os.MkdirTemp("", "weft-bare")
	if err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	for _, name := range []string{"go", "make", "sh"} {
		path, err := exec.LookPath(name)
		if err != nil {
			return err
		}
		if err := os.Symlink(path, filepath.Join(programs, name)); err != nil {
			return err
		}
	}
	// The command's own user namespace takes the one place that is left.
	if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("1"), 0); err != nil {
		return err
	}
	os.Setenv("PATH", programs)
	os.Unsetenv(netns.EnvHost) // The tests must take this network for the host's.
	cmd := netns.AsUser(exec.Command(words[0], words[1:]...), netns.Nobody)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// wantSilence fails if a packet has left by the default route.
func wantSilence() error {
	table, err := os.ReadFile("/proc/net/dev")
	if err != nil {
		return err
	}
	const sentPackets = 9 // This is the column's index, after the interface's name.
	_, row, _ := strings.Cut(string(table), "eth0:")
	if sent := strings.Fields(row)[sentPackets]; sent != "0" {
		return fmt.Errorf("%s packets have left by the default route", sent)
	}
	return nil
}
