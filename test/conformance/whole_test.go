//go:build linux && tools

package conformance

// The name of this file makes test/tagged.sh run the whole package, whose sample it widens.
const withTools = true
