// Gohost is a Go program that uses libibverbs, and then needs its own runtime's signals.
package main

// #cgo LDFLAGS: -libverbs
// #include <infiniband/verbs.h>
import "C"

import (
	"fmt"
	"runtime"
	"time"
)

func main() {
	runtime.LockOSThread() // the fault must come on a thread that has been in Weft
	if C.ibv_open_device(*C.ibv_get_device_list(nil)) == nil {
		panic("no device")
	}
	go func() {
		for count := 0; ; count++ { // only a signal preempts this
		}
	}()
	time.Sleep(50 * time.Millisecond)
	for range 5 {
		runtime.GC()
	}
	defer func() { fmt.Println("recovered:", recover() != nil) }()
	var nothing *int
	fmt.Println(*nothing)
}
