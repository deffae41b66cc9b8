package netns

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const envProbe = "WEFT_TEST_PROBE"

func init() {
	if os.Getenv(envProbe) == "" {
		return
	}
	if raiseLoopback() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// InPlace reports whether the tests must do without a namespace. It tries one out, since
// Ubuntu grants a user namespace, but no rights in it.
var InPlace = sync.OnceValue(func() bool {
	if required {
		return false
	}
	probe := Self(envProbe + "=1")
	unshare(probe)
	return probe.Run() != nil
})

// unshare makes a command root in new user and network namespaces.
func unshare(cmd *exec.Cmd) {
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET
	cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
}

// raiseLoopback leaves lo alone if it is up, as in gVisor, which cannot set its flags.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, _ := unix.NewIfreq("lo") // the name is short enough
	if err := unix.IoctlIfreq(fd, unix.SIOCGIFFLAGS, request); err != nil || request.Uint16()&unix.IFF_UP != 0 {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		return fmt.Errorf("raise lo, which needs rights in a user namespace: %w", err)
	}
	return nil
}
