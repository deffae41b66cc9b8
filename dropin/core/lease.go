//go:build dropin_core

package main

// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/provider"
)

// leasing gives C a lease, and returns a close that takes it back.
func leasing(to *C.struct_weft_lease, lease provider.Lease, close func() error) func() error {
	state := (*atomic.Uintptr)(unsafe.Pointer(&to.state))
	state.Store(uintptr(lease))
	return func() error {
		state.Store(0)
		err := closed(close())
		if err != nil {
			state.Store(uintptr(lease))
		}
		runtime.KeepAlive(lease)
		return err
	}
}

//export core_attend
func core_attend(c *C.struct_ibv_cq, number C.uint32_t) C.int {
	if q := cqs.at(c, c.handle); q != nil {
		q.impl.Attend(provider.QPN(number))
	}
	return 0
}

// sleep is a thread that waits for a channel's event on the device's futex.
type sleep struct {
	channel *channel
	provider.Sleeper
}

var sleeps table[C.struct_weft_sleep, sleep]

// core_serve_channel takes an event, or gives EAGAIN. If it sets the futex, core_end_sleep must follow.
//
//export core_serve_channel
func core_serve_channel(c *C.struct_ibv_comp_channel, to **C.struct_ibv_cq, s *C.struct_weft_sleep) C.int {
	ch := channels.find(c)
	if ch == nil {
		return errno(errHandle)
	}
	if !ch.events.attend() {
		return C.int(syscall.EAGAIN)
	}
	sleeper := ch.context.dev.impl.Serve(ch.events.any.Load)
	if sleeper == nil {
		defer ch.events.leave()
		return ch.take(to)
	}
	sleeps.add(s, &sleep{ch, sleeper})
	s.futex = C.uintptr_t(uintptr(unsafe.Pointer(sleeper.Futex())))
	ch.events.onEvent(sleeper.Rouse)
	return C.int(syscall.EAGAIN)
}

// core_end_sleep takes an event unless to is nil. It gives ENODEV if the channel has been destroyed.
//
//export core_end_sleep
func core_end_sleep(c *C.struct_weft_sleep, to **C.struct_ibv_cq) C.int {
	s := sleeps.find(c)
	if s == nil { // A signal's handler has forked.
		return errno(errHandle)
	}
	sleeps.remove(c)
	events := s.channel.events
	open := events.onEvent(nil)
	defer events.leave()
	s.Leave()
	if !open || to == nil {
		return C.int(syscall.ENODEV)
	}
	return s.channel.take(to)
}
