package sys

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Poller is a private epoll set, on which one goroutine parks in Go's netpoller.
type Poller struct {
	fd    int
	file  *os.File
	raw   syscall.RawConn
	woken atomic.Bool

	mu       sync.Mutex
	handlers map[FD]func()

	// These belong to the goroutine that waits.
	events  [32]unix.EpollEvent
	ready   int
	collect func(uintptr) bool // It is fetch, bound once so that Wait does not allocate.
}

// NewPoller makes an empty set.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, explain("epoll_create", err)
	}
	unix.SetNonblock(fd, true) // This makes os.NewFile hand it to the netpoller.
	p := &Poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), handlers: map[FD]func(){}}
	p.collect = p.fetch
	p.raw, err = p.file.SyscallConn()
	if err == nil {
		err = p.file.SetReadDeadline(time.Time{})
	}
	if err != nil {
		p.file.Close()
		return nil, explain("watching an epoll set", err)
	}
	return p, nil
}

// Add makes Wait and Dispatch call handle for as long as fd is readable. A call
// may be spurious.
func (p *Poller) Add(fd FD, handle func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}); err != nil {
		return explain("epoll_ctl", err)
	}
	p.handlers[fd] = handle
	return nil
}

// Remove undoes Add.
func (p *Poller) Remove(fd FD) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, int(fd), nil)
	delete(p.handlers, fd)
}

// Mute says whether to ignore a descriptor that has been added.
func (p *Poller) Mute(fd FD, on bool) {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	if on {
		event.Events = 0
	}
	unix.EpollCtl(p.fd, unix.EPOLL_CTL_MOD, int(fd), &event)
}

// Wait parks until a descriptor is readable, Wake is called, or the deadline
// passes; the zero time never does. It reports whether it ran a handler.
func (p *Poller) Wait(deadline time.Time) bool {
	p.ready = 0
	p.file.SetReadDeadline(deadline)
	if !p.woken.Swap(false) {
		p.raw.Read(p.collect)
		p.woken.Store(false)
	}
	if p.ready == 0 {
		return p.Dispatch()
	}
	return p.handle()
}

// Dispatch is Wait without the parking.
func (p *Poller) Dispatch() bool { return p.fetch(0) && p.handle() }

// Wake ends the current Wait, or else the next. Any goroutine may call it.
func (p *Poller) Wake() {
	p.woken.Store(true)
	p.file.SetReadDeadline(time.Unix(1, 0))
}

// Close closes the set, but not its descriptors.
func (p *Poller) Close() { p.file.Close() }

func (p *Poller) fetch(uintptr) bool {
	n, _ := unix.EpollWait(p.fd, p.events[:], 0)
	p.ready = max(n, 0)
	return n > 0
}

func (p *Poller) handle() bool {
	for _, e := range p.events[:p.ready] {
		p.mu.Lock()
		handle := p.handlers[FD(e.Fd)]
		p.mu.Unlock()
		if handle != nil {
			handle()
		}
	}
	return true
}
