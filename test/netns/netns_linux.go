package netns

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const envIsolated = "WEFT_TEST_ISOLATED"

// Main is a TestMain. The tests are root in their namespaces, and have lo up.
func Main(m *testing.M) { isolate(m, true) }

// MainAsRoot is Main without the user namespace, for what needs the real root.
func MainAsRoot(m *testing.M) { isolate(m, false) }

func isolate(m *testing.M, user bool) {
	if os.Getenv(envIsolated) != "" {
		IP("link set lo up")
		os.Exit(m.Run())
	}
	for _, name := range []string{"WEFT_SHM", "WEFT_DEVICE", "WEFT_FAULTS", "WEFT_PATIENCE", "WEFT_IWARP", "WEFT_XDP"} {
		os.Unsetenv(name)
	}
	cmd := Self(envIsolated+"=1", os.Args[1:]...)
	cmd.Stdout = os.Stdout
	if cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET; user {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "the tests, in their namespaces:", err)
		os.Exit(1)
	}
}

// Self is this program again, with one more variable. It dies with its parent.
func Self(env string, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// IP runs commands of ip, and panics if one fails.
func IP(commands ...string) { script("ip", "-batch", commands) }

// NFT runs commands of nft, and panics if one fails.
func NFT(commands ...string) { script("nft", "-f", commands) }

// script runs a program that may be missing from an ordinary user's PATH.
func script(name, flag string, commands []string) {
	if os.Getenv(envIsolated) == "" {
		panic("netns: the tests are not isolated: call Main")
	}
	program, err := exec.LookPath(name)
	if err != nil {
		program = "/sbin/" + name
	}
	cmd := exec.Command(program, flag, "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	if out, err := cmd.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s %q: %v: %s", name, commands, err, out))
	}
}
