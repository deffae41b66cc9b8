//go:build dropin_core

package main

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// mailbox is a queue of events with a descriptor, which polls as the kernel's files do: it is readable
// while the queue holds any, has an edge for each, and is never writable or hung up. The front waits by
// peeking, so only the mailbox takes the token away. Its lock is the last to be taken.
type mailbox[T any] struct {
	mu     sync.Mutex
	ends   [2]int
	queue  []T
	closed bool
}

func newMailbox[T any]() (*mailbox[T], error) {
	// A stream would hang up when the other end closes.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// Its least buffer is filled for good.
	unix.SetsockoptInt(ends[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 1)
	for unix.Send(ends[0], make([]byte, 1024), unix.MSG_DONTWAIT) == nil {
	}
	return &mailbox[T]{ends: ends}, nil
}

func (m *mailbox[T]) fd() int { return m.ends[0] }

func (m *mailbox[T]) put(event T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.queue = append(m.queue, event)
	unix.Send(m.ends[1], []byte{0}, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	if len(m.queue) > 1 {
		m.takeToken() // one is enough
	}
}

func (m *mailbox[T]) takeToken() {
	var token [1]byte
	unix.Recvfrom(m.ends[0], token[:], unix.MSG_DONTWAIT)
}

func (m *mailbox[T]) len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.queue)
}

func (m *mailbox[T]) take() (event T, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ok = len(m.queue) > 0; ok {
		event = m.queue[0]
		clear(m.queue[:1])
		m.keep(m.queue[1:])
	}
	return event, ok
}

// remove takes out the chosen events, and returns them.
func (m *mailbox[T]) remove(chosen func(T) bool) (removed []T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keep(slices.DeleteFunc(m.queue, func(event T) bool {
		if !chosen(event) {
			return false
		}
		removed = append(removed, event)
		return true
	}))
	return removed
}

func (m *mailbox[T]) keep(rest []T) {
	if len(m.queue) > 0 && len(rest) == 0 {
		m.takeToken()
	}
	m.queue = rest
}

// close closes both descriptors. A thread that waits on them goes on waiting, as on Linux.
func (m *mailbox[T]) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.closed, m.queue = true, nil
		unix.Close(m.ends[0])
		unix.Close(m.ends[1])
	}
}
