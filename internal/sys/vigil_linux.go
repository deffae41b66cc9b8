package sys

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Life is a word of shared memory that the kernel marks as its process ends, before the
// parent can reap that. It is a robust futex.
type Life struct{ word atomic.Uint32 }

// Ended reports whether the process that keeps the word has died.
func (l *Life) Ended() bool {
	const ownerDied = 0x40000000
	return l.word.Load()&ownerDied != 0
}

// robustList is struct robust_list_head, followed by its one entry.
type robustList struct {
	first, offset, _ uintptr
	entry            uintptr
}

// Keep holds the word until stop is called, on a thread that does nothing else: the kernel
// marks it when that thread ends. Where the call is missing, the word is never marked.
func (l *Life) Keep() (stop func()) {
	turn := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var pinner runtime.Pinner
		list := new(robustList)
		pinner.Pin(list)
		head, entry := uintptr(unsafe.Pointer(list)), uintptr(unsafe.Pointer(&list.entry))
		*list = robustList{first: entry, offset: uintptr(unsafe.Pointer(l)) - entry, entry: head}

		const headSize = unsafe.Offsetof(list.entry)
		var former, formerSize uintptr // The former list is the C library's.
		unix.RawSyscall(unix.SYS_GET_ROBUST_LIST, 0, uintptr(unsafe.Pointer(&former)), uintptr(unsafe.Pointer(&formerSize)))
		l.word.Store(uint32(unix.Gettid()))
		unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, head, headSize, 0)
		turn <- struct{}{}
		<-turn
		unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, former, headSize, 0)
		pinner.Unpin()
		close(turn)
	}()
	<-turn
	return func() {
		turn <- struct{}{}
		<-turn
	}
}
