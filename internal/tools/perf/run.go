package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strconv"
	"time"
)

// keepAlive notices within 20 s that the peer's host has vanished.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3}

// Run runs one end of a test: the client if o.Host is set, else the server.
func Run(ctx context.Context, o Options, out Output) error {
	fitRuntime(o)
	r := client
	if o.Host == "" {
		r = server
	}
	e, err := openEnd(o, r, out)
	if err != nil {
		return err
	}
	defer e.close()
	if r == client {
		return e.dial(ctx)
	}
	return e.serve(ctx, func(addr net.Addr) { fmt.Fprintf(out.Notices, "Waiting for a client on %v\n", addr) })
}

// fitRuntime keeps a spare P, on which the device's goroutines, the timers and the link
// run while the timed loops spin. Crowded loops give way to those, and to each other,
// which is far cheaper on a P for each core than through the kernel. Setting the number
// also stops the runtime from lowering it when the process is pinned. The kernel's sockets
// do not spin, and a spare P only slows them.
func fitRuntime(o Options) {
	if o.Threads > cores() || o.Kernel {
		runtime.GOMAXPROCS(cores())
	} else {
		runtime.GOMAXPROCS(max(o.Threads+1, runtime.GOMAXPROCS(0)))
	}
}

func cores() int { return cmp.Or(len(allowedCPUs()), runtime.NumCPU()) }

func (e *end) dial(ctx context.Context) error {
	o := e.opts
	addr := net.JoinHostPort(o.Host, strconv.Itoa(o.Port))
	if o.CM {
		return e.dialCM(ctx, addr)
	}
	dialer := net.Dialer{Timeout: helloTimeout, KeepAliveConfig: keepAlive}
	if o.SourceIP.IsValid() {
		dialer.LocalAddr = &net.TCPAddr{IP: o.SourceIP.AsSlice(), Zone: o.SourceIP.Zone()}
	}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	switch {
	case err == nil:
		return e.run(ctx, conn)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("no server at %s (%w): start `weft perf %v` there first, or use --local", addr, bare(err), o.Test)
}

// serve runs the test with the first client.
func (e *end) serve(ctx context.Context, listening func(net.Addr)) error {
	host := ""
	if e.opts.SourceIP.IsValid() {
		host = e.opts.SourceIP.String()
	}
	addr := net.JoinHostPort(host, strconv.Itoa(e.opts.Port))
	if e.opts.CM {
		return e.serveCM(ctx, addr, listening)
	}
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	listener, err := config.Listen(ctx, "tcp", addr)
	if err != nil {
		return fmt.Errorf("cannot listen on %s (%w): choose another port with -p, or another --source_ip", addr, bare(err))
	}
	listening(listener.Addr())
	stop := context.AfterFunc(ctx, func() { listener.Close() })
	conn, err := listener.Accept()
	stop()
	listener.Close()
	switch {
	case err == nil:
		return e.run(ctx, conn)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return err
}

// bare strips the operation and address, which the caller's message has already.
func bare(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
