//go:build !linux

package perf

import (
	"net"
	"runtime"
)

// Only Linux is asked to pin threads; elsewhere the scheduler places them.
func allowedCPUs() []cpu { return nil }
func pin([]cpu)          {}

func yieldCPU() { runtime.Gosched() }

func forceReadBuffer(*net.UDPConn, int) {}

// hostMemory returns a size that a laptop may have.
func hostMemory() uint64 { return 16 << 30 }
