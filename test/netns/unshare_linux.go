package netns

import (
	"os"
	"os/exec"
	"syscall"
)

// Kinds is a set of kinds of namespace.
type Kinds uintptr

const (
	// User makes the caller's user root, with rights over the other new namespaces and over no more.
	User  Kinds = syscall.CLONE_NEWUSER
	Net   Kinds = syscall.CLONE_NEWNET
	Mount Kinds = syscall.CLONE_NEWNS
	PID   Kinds = syscall.CLONE_NEWPID
	IPC   Kinds = syscall.CLONE_NEWIPC
	UTS   Kinds = syscall.CLONE_NEWUTS
)

// Nobody is the ID of the user nobody, and of its group.
const Nobody = 65534

// Self is this program again, with one more variable. It dies with its parent.
func Self(env string, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), env)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Unshare has a command start in new namespaces, and returns it.
func Unshare(cmd *exec.Cmd, kinds Kinds) *exec.Cmd {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	attr := cmd.SysProcAttr
	attr.Cloneflags = uintptr(kinds &^ Mount)
	attr.Unshareflags = uintptr(kinds & Mount) // Given this way, Go also keeps mounts from spreading to the parent.
	if kinds&PID != 0 {
		attr.Pdeathsig = 0 // The child cannot see its parent, and would think it dead.
	}
	if kinds&User != 0 {
		mapCaller(attr, 0)
	}
	return cmd
}

// AsUser has a command start in a new user namespace, in which the caller's user has an ID
// other than 0. So the command has no capability, even if root starts it.
func AsUser(cmd *exec.Cmd, id int) *exec.Cmd {
	mapCaller(Unshare(cmd, User).SysProcAttr, id)
	return cmd
}

// WithNobody is Unshare with User, for a command that must be able to become nobody. It needs the real root.
func WithNobody(cmd *exec.Cmd, kinds Kinds) *exec.Cmd {
	attr := Unshare(cmd, User|kinds).SysProcAttr
	nobody := syscall.SysProcIDMap{ContainerID: Nobody, HostID: Nobody, Size: 1}
	attr.UidMappings = append(attr.UidMappings, nobody)
	attr.GidMappings = append(attr.GidMappings, nobody)
	attr.GidMappingsEnableSetgroups = true
	return cmd
}

func mapCaller(attr *syscall.SysProcAttr, id int) {
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getegid(), Size: 1}}
}
