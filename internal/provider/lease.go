package provider

import (
	"sync/atomic"
	"unsafe"
)

// Lease lets a front end in C do the routine work of a QP or a CQ without calling Go. A device that
// has nothing to lease, and a decorator that must see every request, give nil.
// It is the address of what C works on, which is valid while the Lease is kept and its object is open.
type Lease unsafe.Pointer

// Sleeper is a thread in C that peers wake in place of the device's goroutine.
type Sleeper interface {
	// Futex returns a word in shared memory. The thread waits while it is 1.
	Futex() *atomic.Uint32
	// Rouse ends that wait. Any goroutine may call it, under any lock.
	Rouse()
	// Leave follows the wait, however it has ended, and does the work that the thread was woken for.
	Leave()
}
