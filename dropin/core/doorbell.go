//go:build dropin_core

package main

import "golang.org/x/sys/unix"

// doorbell is the descriptor of a queue of events. It polls as the kernel's files do: it is readable while
// the queue holds any, has an edge for each, and is never writable or hung up. The front waits by peeking,
// so only the doorbell takes its token away. It is under the lock of its queue.
type doorbell struct {
	ends [2]int
	rung bool
}

func newDoorbell() (*doorbell, error) {
	// A stream would hang up when the other end closes.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// Its least buffer is filled for good.
	unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 1)
	for unix.Send(ends[0], make([]byte, 1024), unix.MSG_DONTWAIT) == nil {
	}
	return &doorbell{ends: ends}, nil
}

func (d *doorbell) fd() int { return d.ends[0] }

// ring announces an event.
func (d *doorbell) ring() {
	unix.Send(d.ends[1], []byte{0}, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	if d.rung {
		d.takeToken() // one is enough
	}
	d.rung = true
}

// follow silences the bell if no events are left.
func (d *doorbell) follow(left int) {
	if d.rung && left == 0 {
		d.takeToken()
		d.rung = false
	}
}

func (d *doorbell) takeToken() {
	var token [1]byte
	unix.Recvfrom(d.ends[0], token[:], unix.MSG_DONTWAIT)
}

// close closes both descriptors. A thread that waits on them goes on waiting, as on Linux.
func (d *doorbell) close() {
	unix.Close(d.ends[0])
	unix.Close(d.ends[1])
	*d = doorbell{ends: [2]int{-1, -1}}
}
