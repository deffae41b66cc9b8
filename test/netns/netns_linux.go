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

// Main is a TestMain. The tests are root in their namespaces, if they get any, and have lo up.
func Main(m *testing.M) {
	runIfIsolated(m)
	if InPlace() {
		os.Exit(m.Run())
	}
	cmd := Self(envIsolated+"=1", os.Args[1:]...)
	unshare(cmd)
	await(cmd)
}

// MainAsRoot is Main without the user namespace, for what needs the real root.
func MainAsRoot(m *testing.M) {
	runIfIsolated(m)
	cmd := Self(envIsolated+"=1", os.Args[1:]...)
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	await(cmd)
}

// runIfIsolated returns only in the first process, and clears the user's settings there.
func runIfIsolated(m *testing.M) {
	if os.Getenv(envIsolated) != "" {
		if err := raiseLoopback(); err != nil {
			fail(err)
		}
		os.Exit(m.Run())
	}
	for _, name := range []string{"WEFT_SHM", "WEFT_DEVICE", "WEFT_FAULTS", "WEFT_IWARP", "WEFT_XDP", "WEFT_PATIENCE", "WEFT_PCAP"} {
		os.Unsetenv(name)
	}
}

func await(cmd *exec.Cmd) {
	cmd.Stdout = os.Stdout
	if err := cmd.Run(); err != nil {
		fail(err)
	}
}

func fail(err error) {
	fmt.Fprintln(os.Stderr, "the tests, in their namespaces:", err)
	os.Exit(1)
}

// Run is Main for one test, which it starts again in a new process.
func Run(t *testing.T, test func()) {
	if os.Getenv(envIsolated) != "" {
		if err := raiseLoopback(); err != nil {
			t.Fatal(err)
		}
		test()
		return
	}
	if InPlace() {
		test()
		return
	}
	cmd := Self(envIsolated+"=1", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$", "-test.timeout", "5m")
	cmd.Args[0], cmd.Stderr = os.Args[0], nil
	unshare(cmd)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("in its namespaces: %v\n%s", err, out)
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
		panic("netns: the tests are not isolated: call Main, and give the test the build tag tools")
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
