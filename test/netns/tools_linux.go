//go:build tools

package netns

// required says that some tests cannot run in place.
const required = true
