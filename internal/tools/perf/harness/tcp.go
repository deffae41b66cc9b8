package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// keepAlive notices within 20 s that the peer's host has vanished.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3}

// Addr is the server's address: where a client dials, or where a server listens.
func (e *End) Addr() string {
	host := ""
	if e.Role == spec.Client {
		host = e.Opts.Host
	} else if e.Opts.SourceIP.IsValid() {
		host = e.Opts.SourceIP.String()
	}
	return net.JoinHostPort(host, strconv.Itoa(e.Opts.Port))
}

// Dial runs the test with the server.
func (e *End) Dial(ctx context.Context) error {
	dialer := net.Dialer{Timeout: perftest.HelloTimeout, KeepAliveConfig: keepAlive}
	if ip := e.Opts.SourceIP; ip.IsValid() {
		dialer.LocalAddr = &net.TCPAddr{IP: ip.AsSlice(), Zone: ip.Zone()}
	}
	conn, err := dialer.DialContext(ctx, "tcp", e.Addr())
	if err != nil {
		return CauseOr(ctx, fmt.Errorf("no server at %s (%w): start `weft perf %v` there first, or use --local", e.Addr(), bare(err), e.Opts.Test))
	}
	return e.Run(ctx, conn)
}

// Serve runs the test with the first client.
func (e *End) Serve(ctx context.Context, listening func(net.Addr)) error {
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	listener, err := config.Listen(ctx, "tcp", e.Addr())
	if err != nil {
		return fmt.Errorf("cannot listen on %s (%w): choose another port with -p, or another --source_ip", e.Addr(), bare(err))
	}
	listening(listener.Addr())
	stop := context.AfterFunc(ctx, func() { listener.Close() })
	conn, err := listener.Accept()
	stop()
	listener.Close()
	if err != nil {
		return CauseOr(ctx, err)
	}
	return e.Run(ctx, conn)
}

// bare strips the operation and address, which the caller's message has already.
func bare(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
