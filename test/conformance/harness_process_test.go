//go:build linux

package conformance

import (
	"bytes"
	"errors"
	"flag"
	"net/rpc"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/test/tally"
)

// serve runs routines until the parent hangs up.
func serve() error {
	server := new(Server)
	if err := rpc.Register(server); err != nil {
		return err
	}
	unix.SetNonblock(3, true) // so that no thread waits in the kernel
	rpc.ServeConn(os.NewFile(3, "parent"))
	if server.node.dev != nil {
		if _, err := closeDevice(&site{node: &server.node}, none{}); err != nil {
			return err
		}
	}
	return noStrayGoroutines()
}

// A child says how to start a process.
type child struct {
	env        []string
	namespaces netns.Kinds // Any of them adds a user namespace, so none needs root.
	prepare    routine[none, none]
}

func (c child) command(args ...string) *exec.Cmd {
	cmd := netns.Self("GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"), args...)
	cmd.Env = append(cmd.Env, c.env...)
	cmd.Env = append(cmd.Env, envKernel+"="+*kernel)
	if *all {
		cmd.Env = append(cmd.Env, envAll+"=1")
	}
	if c.namespaces != 0 {
		netns.Unshare(cmd, netns.User|c.namespaces)
	}
	return cmd
}

// spawnSite opens the target's device in a new process, beyond the cable if there is one.
func (f *fixture) spawnSite(c child) *site {
	if f.target.cable == nil {
		return f.spawnNear(c)
	}
	return f.spawn(c, func(cmd *exec.Cmd) (err error) {
		f.target.cable.far.Do(func() { err = cmd.Start() })
		return err
	})
}

// spawnNear is spawnSite in this process's network namespace.
func (f *fixture) spawnNear(c child) *site { return f.spawn(c, (*exec.Cmd).Start) }

func (f *fixture) spawn(c child, start func(*exec.Cmd) error) *site {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	f.must(err)
	ours, theirs := os.NewFile(uintptr(fds[0]), "child"), os.NewFile(uintptr(fds[1]), "parent")
	s := &site{client: rpc.NewClient(ours), cmd: c.command()}
	s.cmd.Env = append(s.cmd.Env, envServe+"=1")
	s.cmd.ExtraFiles = []*os.File{theirs}
	f.must(errors.Join(start(s.cmd), theirs.Close()))
	f.Cleanup(func() { f.exit(s) })
	if c.prepare != nil {
		call(f, c.prepare, s, none{})
	}
	f.open(s)
	return s
}

// exit has a child close its device and exit. A leak or a race in it fails the case.
func (f *fixture) exit(s *site) {
	s.client.Close()
	if s.cmd.ProcessState != nil {
		return
	}
	s.cmd.Process.Signal(syscall.SIGCONT)
	defer time.AfterFunc(2*patience, func() { s.cmd.Process.Kill() }).Stop()
	if err := s.cmd.Wait(); err != nil {
		f.Errorf("the child process failed: %v", err)
	}
}

// kill returns once a child is dead.
func (f *fixture) kill(s *site) {
	f.must(s.cmd.Process.Kill())
	if err := s.cmd.Wait(); !s.cmd.ProcessState.Sys().(syscall.WaitStatus).Signaled() {
		f.Fatalf("the child process had already ended: %v", err)
	}
}

// stop returns once all of a child's threads have stopped.
func (f *fixture) stop(s *site) {
	f.must(s.cmd.Process.Signal(syscall.SIGSTOP))
	f.must(eventually(func() error {
		return unix.Waitid(unix.P_PID, s.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
	}))
}

func (f *fixture) resume(s *site) { f.must(s.cmd.Process.Signal(syscall.SIGCONT)) }

// leftOut matches the lines that would bury a failure among the cells that did not run.
var leftOut = regexp.MustCompile(`(?m)^(=== RUN .*\n.*it runs with -all| *--- SKIP.*)\n`)

// rerun runs the tests that match a pattern in a new process, and returns their output.
func rerun(t *testing.T, c child, pattern string) string {
	t.Helper()
	cmd := c.command("-test.v", "-test.timeout=5m", "-test.run="+pattern)
	cmd.Stderr = nil
	out, err := cmd.CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Fatalf("in a new process: %v\n%s", err, leftOut.ReplaceAll(out, nil))
	}
	return string(out)
}

// isolated runs a top-level test in network and mount namespaces of its own, where
// it may change the interfaces. A kernel device cannot follow it there, so on one the
// test runs in place, and package netns refuses any change.
func isolated(t *testing.T, test func()) {
	if os.Getenv(envIsolated) == "" && *kernel == "" {
		_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
		tally.Merge(rerun(t, child{env: []string{envIsolated + "=1"}, namespaces: netns.Net | netns.Mount}, "^"+t.Name()+"$/"+subtests))
		return
	}
	test()
}
