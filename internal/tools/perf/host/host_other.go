//go:build !linux

package host

import (
	"net"
	"runtime"
)

// Only Linux is asked to pin threads; elsewhere the scheduler places them.
func AllowedCPUs() []CPU { return nil }
func Pin([]CPU)          {}

func YieldCPU() { runtime.Gosched() }

func ForceReadBuffer(*net.UDPConn, int) {}

// Memory returns a size that a laptop may have.
func Memory() uint64 { return 16 << 30 }
