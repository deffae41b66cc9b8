//go:build linux && tools

package conformance

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/test/netns"
)

var (
	forbidTracing = define(func(*node, none) (none, error) {
		return none{}, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	})
	forbidLocking = define(func(*node, none) (none, error) {
		return none{}, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{})
	})
	freezeDevShm = define(func(*node, none) (none, error) {
		return none{}, unix.Mount("none", "/dev/shm", "tmpfs", unix.MS_RDONLY, "")
	})
)

// Processes in sibling user namespaces have no rights over each other, even if root
// started them.
func TestContainers(t *testing.T) {
	for _, topology := range []topology{
		twoChildren("no-ptrace", child{namespaces: netns.User, prepare: forbidTracing}),
		twoChildren("pid-namespaces", child{namespaces: netns.PID}),
		twoChildren("read-only-shm", child{namespaces: netns.Mount | netns.IPC, prepare: freezeDevShm}),
	} {
		onSoftware(t, topology, smoke)
	}
}

func TestNoLockedMemory(t *testing.T) {
	onSoftware(t, twoChildren("two-children", child{namespaces: netns.User, prepare: forbidLocking}), smoke)
}

func TestNothingIsLeftBehind(t *testing.T) {
	if *kernel != "" {
		return // the mounts below need a namespace of their own
	}
	isolated(t, func() {
		dirs := []string{"/dev/shm", "/run", "/tmp"}
		for _, dir := range dirs {
			if err := unix.Mount("none", dir, "tmpfs", 0, ""); err != nil {
				t.Fatal(err)
			}
		}
		t.Setenv("TMPDIR", "/tmp")
		t.Setenv("XDG_RUNTIME_DIR", "/run")
		t.Setenv("HOME", "/run")
		t.Chdir("/tmp")
		once(t, twoChildren("two-children", child{}), func(f *fixture) {
			smoke(f)
			f.kill(f.near)
			f.kill(f.far)
			for _, dir := range dirs {
				files, err := os.ReadDir(dir)
				f.must(err)
				if len(files) > 0 {
					f.Errorf("%s holds %v", dir, files)
				}
			}
			f.must(eventually(func() error {
				sockets, err := os.ReadFile("/proc/net/unix")
				if bytes.ContainsAny(sockets, "@/") {
					return fmt.Errorf("named sockets remain:\n%s", sockets)
				}
				return err
			}))
		})
	})
}
