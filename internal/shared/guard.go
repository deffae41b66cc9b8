package shared

import "runtime/debug"

// Guard runs touch, and reports whether it ended without a memory fault.
func Guard(touch func()) (ok bool) {
	defer EndGuard(BeginGuard(), &ok)
	touch()
	return true
}

// BeginGuard and EndGuard are the halves of Guard, for a caller that would spare its calls.
func BeginGuard() (was bool) { return debug.SetPanicOnFault(true) }

// EndGuard must be deferred. Unless ok has been set by then, it recovers from a memory fault.
func EndGuard(was bool, ok *bool) {
	debug.SetPanicOnFault(was)
	if *ok {
		return
	}
	r := recover()
	if _, fault := r.(interface{ Addr() uintptr }); !fault {
		panic(r)
	}
}
