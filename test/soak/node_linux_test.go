//go:build soak

package soak

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/weft/weft/rawnet"
	"github.com/weft/weft/verbs"
)

const (
	envRole           = "WEFT_SOAK_ROLE"
	hubLink, peerLink = "near", "far" // a veth pair
	// descriptors is an ordinary user's limit. In its user namespace not even root is exempt
	// from what follows from it, such as the limit on descriptors in flight.
	descriptors = 1024
	// beat is how often a client looks at the board.
	beat = 200 * time.Millisecond
)

// node is the hub or a peer, from within.
type node struct {
	role     role
	board    *board
	devices  [paths]*verbs.Device
	endpoint *rawnet.Endpoint
	opened   []io.Closer
}

func runNode(setting string) {
	check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptors, Max: descriptors}))
	n := &node{board: mapBoard(os.NewFile(3, "board"))}
	var from seed
	must(fmt.Sscan(setting, &n.role, &from))
	random := from.random()
	for p := range paths {
		n.devices[p] = must(n.openDevice(p, newSeed(random)))
		n.opened = append(n.opened, n.devices[p])
		if p == packet {
			n.listenUDP()
		} else {
			n.listenQueued(p)
			n.listenStreams(p)
		}
	}
	for _, server := range n.role.partners() {
		for p := range paths {
			go n.churn(route{n.role, server, p}, newSeed(random))
		}
	}
	for err := error(nil); err == nil; _, err = os.Stdin.Read(make([]byte, 1)) {
		check(json.NewEncoder(os.Stdout).Encode(measure()))
	}
	for _, c := range slices.Backward(n.opened) {
		check(c.Close())
	}
}

func (n *node) openDevice(p path, from seed) (*verbs.Device, error) {
	faults := verbs.WithFaults(fmt.Sprintf("loss=0.01,duplicate=0.005,reorder=0.005,seed=%d", uint32(from)))
	switch {
	case p == shm:
		return verbs.Open("roce_lo")
	case p == roce:
		return verbs.Open("roce_lo", verbs.WithSharedMemory(false), faults)
	case p == iwarp:
		return verbs.Open("iwarp_lo")
	case n.role == hub:
		return verbs.Open("roce_"+hubLink, faults)
	}
	return verbs.Open("roce_"+peerLink, faults)
}

// address is where a server listens. All share one IP address, and so the RoCEv2 port.
func address(server role, p path, streams bool) string {
	port := 7000 + 100*int(server) + 10*int(p)
	if streams {
		port++
	}
	return fmt.Sprint("127.0.0.1:", port)
}

// churn is the client of one session after another. One whose peer is disturbed may take long
// to fail, and is left to do that beside the next.
func (n *node) churn(r route, from seed) {
	random := from.random()
	for {
		s := n.begin(ticket{r, n.board.epochsOf(r), newSeed(random)})
		if !n.board.running.Load() { // only now, or the supervisor might miss the session
			s.end(nil)
			time.Sleep(beat)
			continue
		}
		done := make(chan struct{})
		go func() {
			defer close(done)
			s.end(s.dial())
		}()
		for waiting := true; waiting; {
			select {
			case <-done:
				waiting = false
			case <-time.After(beat):
				waiting = !s.disturbed()
			}
		}
		if s.disturbed() {
			time.Sleep(beat)
		}
	}
}

// fail has the supervisor end the test.
func (n *node) fail(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "FAIL at %v: %s\n", n.role, fmt.Sprintf(format, args...))
	n.board.failed.Store(true)
	n.board.running.Store(false) // further sessions would bury the cause
}
