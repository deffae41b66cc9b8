//go:build dropin_core

package main

import (
	"slices"
	"sync"
)

// mailbox is a queue of events with a doorbell. Its lock is the last to be taken.
type mailbox[T any] struct {
	mu     sync.Mutex
	bell   *doorbell
	queue  []T
	closed bool
}

func newMailbox[T any]() (*mailbox[T], error) {
	bell, err := newDoorbell()
	return &mailbox[T]{bell: bell}, err
}

func (m *mailbox[T]) fd() int { return m.bell.fd() }

func (m *mailbox[T]) put(event T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.queue = append(m.queue, event)
	m.bell.ring()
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
	m.queue = rest
	m.bell.follow(len(rest))
}

func (m *mailbox[T]) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.closed, m.queue = true, nil
		m.bell.close()
	}
}
