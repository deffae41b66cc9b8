//go:build !tools

package netns

const required = false
