package netns

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

const (
	// EnvHost names the network namespace that the process has left. Only an isolated process has it.
	EnvHost = "WEFT_TEST_HOST"
	// envProbe marks a process that only tries out its namespaces.
	envProbe = "WEFT_TEST_PROBE"

	ownNamespace = "/proc/thread-self/ns/net"
)

func init() {
	if os.Getenv(envProbe) != "" {
		check(raiseLoopback())
		os.Exit(0)
	}
}

// inPlace reports whether the tests must do without a namespace. It tries one out, since
// Ubuntu grants a user namespace, but no rights in it.
var inPlace = sync.OnceValue(func() bool {
	if required {
		return false
	}
	probe := isolatedSelf(User | Net)
	probe.Env = append(probe.Env, envProbe+"=1")
	probe.Stderr = nil
	return probe.Run() != nil
})

func isolated() bool { return os.Getenv(EnvHost) != "" }

func isolatedSelf(kinds Kinds, args ...string) *exec.Cmd {
	host, _ := os.Readlink(ownNamespace) // If it fails here, it fails in the child, which says so.
	return Unshare(Self(EnvHost+"="+cmp.Or(host, "unknown"), args...), kinds)
}

// Tests is a *testing.M, or a wrapper of one.
type Tests interface{ Run() int }

// Main is a TestMain. The tests are root in their namespaces, if they get any, and have lo up.
func Main(tests Tests) {
	clearSettings()
	if isolated() || !inPlace() {
		Enter(User | Net)
	}
	os.Exit(tests.Run())
}

// MainAsRoot is Main without the user namespace, for what needs the real root.
func MainAsRoot(tests Tests) {
	clearSettings()
	Enter(Net)
	os.Exit(tests.Run())
}

// clearSettings keeps the user's settings from the tests. Those of an isolated process are a test's.
func clearSettings() {
	if isolated() {
		return
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WEFT_") {
			os.Unsetenv(name)
		}
	}
}

// Enter starts this program again in new namespaces, and returns only there, with lo up.
func Enter(kinds Kinds) {
	if isolated() {
		check(raiseLoopback())
		return
	}
	cmd := isolatedSelf(kinds, os.Args[1:]...)
	cmd.Stdout = os.Stdout
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		os.Exit(exit.ExitCode())
	}
	check(err)
	os.Exit(0)
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "the tests, in their namespaces:", err)
		os.Exit(1)
	}
}

// Run is Main for one test, which it starts again in a new process.
func Run(t *testing.T, test func()) {
	switch {
	case isolated():
		check(raiseLoopback())
		test()
	case inPlace():
		test()
	default:
		cmd := isolatedSelf(User|Net, "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$", "-test.timeout", "5m", "-test.v")
		cmd.Args[0], cmd.Stderr = os.Args[0], nil
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		if err != nil {
			t.Fatalf("in its namespaces: %v", err)
		}
	}
}
