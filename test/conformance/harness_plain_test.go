//go:build linux && !tools

package conformance

const withTools = false
