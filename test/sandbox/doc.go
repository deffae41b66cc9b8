// Package sandbox tests Weft in gVisor, whose kernel lacks parts of Linux. It needs root,
// runsc and the tag interop.
package sandbox
