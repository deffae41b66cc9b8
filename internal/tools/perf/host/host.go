// Package host asks the operating system about cores and memory, for weft perf.
package host

import (
	"cmp"
	"runtime"
)

// CPU is the number of a core.
type CPU int

// Cores returns how many cores the process may use.
func Cores() int { return cmp.Or(len(AllowedCPUs()), runtime.NumCPU()) }
