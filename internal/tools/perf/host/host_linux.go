package host

import (
	"math"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// AllowedCPUs lists the cores on which the process may run.
func AllowedCPUs() []CPU {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	var cpus []CPU
	for c := 0; len(cpus) < set.Count(); c++ {
		if set.IsSet(c) {
			cpus = append(cpus, CPU(c))
		}
	}
	return cpus
}

// Pin confines every thread to the cores, if any, since in a one-sided test the server's
// busy thread is the device's and not ours. Where the host forbids that, the test
// still runs.
func Pin(cpus []CPU) {
	if len(cpus) == 0 {
		return
	}
	var set unix.CPUSet
	for _, c := range cpus {
		set.Set(int(c))
	}
	_ = unix.SchedSetaffinity(0, &set)
	// A thread inherits its maker's cores. The second pass finds any that an unpinned
	// one made during the first.
	for range 2 {
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			if id, err := strconv.Atoi(thread.Name()); err == nil {
				_ = unix.SchedSetaffinity(id, &set)
			}
		}
	}
}

// YieldCPU lets another thread have the core, if one wants it.
func YieldCPU() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// ForceReadBuffer goes beyond net.core.rmem_max, if the process may.
func ForceReadBuffer(conn *net.UDPConn, size int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size) })
	}
}

// Memory returns the size of the host's memory, in bytes.
func Memory() uint64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return math.MaxUint64
	}
	return uint64(info.Totalram) * uint64(info.Unit)
}
