//go:build tools

package main

import (
	"testing"
)

func TestMulticast(t *testing.T) {
	onBothPaths(t, func(t *testing.T, path string) {
		runsLocally(t, path, "send_bw -c UD -g -s 1K", "send_bw -g -b -s 64", "send_lat -g -M 239.9.9.9")

		server, address := startServer(t, "perf send_bw -g")
		start(t, "perf send_bw -g -M 239.9.9.9"+address).failsWith(t, exitFailure, "the group (-g, -M) is")
		server.failsWith(t, exitFailure, "the group (-g, -M) is")
	})
}

func TestMulticastTrafficClass(t *testing.T) { keepClass(t, "send_bw -s 64 -g") }
