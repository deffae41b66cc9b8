//go:build tools

package rdmanet

import (
	"os"
	"syscall"
	"testing"
	"time"
)

// The pause is longer than all the QP's own retries.
func TestStoppedPeer(t *testing.T) {
	eachServer(t, func(t *testing.T, address string, server *os.Process) {
		c := must(Dial(t.Context(), address))
		roundTrip(c, noise(100))
		stop(t, server)
		time.AfterFunc(10*ackTimeout, func() { server.Signal(syscall.SIGCONT) })
		echoes(t, c, noise(1<<20))
		want(t, c.Close(), nil)
	}, localPaths...)
}
