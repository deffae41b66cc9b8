package shared

import "runtime/debug"

// Guard runs touch, and reports whether it ended without a memory fault.
func Guard(touch func()) (ok bool) {
	was := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(was)
		if ok {
			return
		}
		r := recover()
		if _, fault := r.(interface{ Addr() uintptr }); !fault {
			panic(r)
		}
	}()
	touch()
	return true
}
