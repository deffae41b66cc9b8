//go:build linux

package conformance

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/test/netns"
)

const (
	envAll      = "CONFORMANCE_ALL"      // as -all
	envKernel   = "CONFORMANCE_KERNEL"   // as -kernel
	envServe    = "CONFORMANCE_SERVE"    // the process is a site
	envHost     = "CONFORMANCE_HOST"     // names the network namespace that the suite has left
	envCables   = "CONFORMANCE_CABLES"   // the sample crosses the cables
	envIsolated = "CONFORMANCE_ISOLATED" // the process runs one test, in namespaces of its own
)

// /proc/self shows the main thread's namespace, so no case may run there.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	switch {
	case os.Getenv(envServe) != "":
		err = serve()
	case *kernel != "": // whose devices are in the guest's own namespace
		if err = chooseKernelTarget(); err == nil {
			os.Exit(m.Run())
		}
	case os.Getenv(envHost) == "" && netns.InPlace():
		clearSettings()
		os.Exit(m.Run())
	case os.Getenv(envHost) == "":
		err = leaveHost()
	default:
		if err = raiseLoopback(); err == nil {
			os.Exit(m.Run())
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func clearSettings() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WEFT_") {
			os.Unsetenv(name)
		}
	}
}

// leaveHost runs the suite again in a network namespace of its own, where UDP port
// 4791 is free, and from which no packet escapes.
func leaveHost() error {
	host, err := os.Readlink(ownNamespace)
	if err != nil {
		return err
	}
	clearSettings()
	cmd := child{env: []string{envHost + "=" + host}, namespaces: unix.CLONE_NEWNET}.command(os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the suite needs unprivileged user namespaces: %w", err)
	}
	return cmd.Wait()
}

// raiseLoopback leaves lo alone if it is up, as in gVisor, which cannot set its flags.
func raiseLoopback() error {
	if lo, err := net.InterfaceByName("lo"); err == nil && lo.Flags&net.FlagUp != 0 {
		return requirePrivate()
	}
	return setLoopback(true)
}

// requirePrivate guards whatever changes an interface.
func requirePrivate() error {
	own, err := os.Readlink(ownNamespace)
	if host := os.Getenv(envHost); err == nil && (!strings.HasPrefix(host, "net:") || host == own) {
		err = fmt.Errorf("this is the host's network namespace: unset %s", envHost)
	}
	return err
}
