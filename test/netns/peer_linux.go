package netns

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Peer is a second network namespace, which one thread stays in for good.
type Peer struct {
	near, far string
	calls     chan func()
}

// NewPeer joins a new namespace to this one by a veth pair. Both ends take the settings, which
// are those of ip link set, and then go up.
func NewPeer(near, far string, settings ...string) Peer {
	p, thread := Peer{near, far, make(chan func())}, make(chan int)
	go p.serve(thread)
	raise := func(name string) {
		IP("link set dev "+name+" "+strings.Join(settings, " "), "link set dev "+name+" up")
	}
	IP(fmt.Sprintf("link add name %s type veth peer name %s netns %d", near, far, <-thread))
	raise(near)
	p.Do(func() {
		IP("link set lo up")
		raise(far)
	})
	return p
}

func (p Peer) serve(thread chan<- int) {
	runtime.LockOSThread()
	if syscall.Gettid() == syscall.Getpid() { // The main thread stands for the process, and must not move.
		go p.serve(thread)
		select {}
	}
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		panic(err)
	}
	thread <- syscall.Gettid()
	for call := range p.calls {
		call()
	}
}

// Do runs a function in the namespace. The sockets and processes that it makes stay there.
func (p Peer) Do(call func()) {
	done := make(chan struct{})
	p.calls <- func() {
		defer close(done)
		call()
	}
	<-done
}

// AwaitCarrier waits until the kernel reports both ends as up, which it does in its own time.
func (p Peer) AwaitCarrier() {
	awaitCarrier(p.near)
	p.Do(func() { awaitCarrier(p.far) })
}

func awaitCarrier(name string) {
	deadline := time.Now().Add(30 * time.Second)
	for !strings.Contains(IP("link show dev "+name), "state UP") {
		if time.Now().After(deadline) {
			panic(name + " has no carrier")
		}
		time.Sleep(10 * time.Millisecond)
	}
}
