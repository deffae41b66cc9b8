// Package perf is `weft perf`: perftest's eight benchmarks and four of datagrams, on the public API.
// It runs one end of a test, or with --local both. The packages under it have a job each:
//
//   - spec: the tests and their options.
//   - rdma and datagram: the two families of tests, with their timed loops.
//   - harness: what the ends of both families share.
//   - perftest: the messages between the ends.
//   - report: results, and their tables and JSON.
//   - host: cores and memory.
package perf

import (
	"context"
	"fmt"
	"net"
	"runtime"

	"github.com/weft/weft/internal/tools/perf/datagram"
	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/host"
	"github.com/weft/weft/internal/tools/perf/rdma"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// An end is the server or the client of a test of either family.
type end interface {
	Open() error
	Dial(context.Context) error
	Serve(ctx context.Context, listening func(net.Addr)) error
	Close()
}

// Run runs one end of a test: the client if o.Host is set, else the server.
func Run(ctx context.Context, o spec.Options, out report.Output) error {
	r := spec.Client
	if o.Host == "" {
		r = spec.Server
	}
	return runEnd(ctx, o, r, out, func(addr net.Addr) { fmt.Fprintf(out.Notices, "Waiting for a client on %v\n", addr) })
}

// runEnd finds all that can be wrong with the options before a peer is involved. A server calls
// listening once it does.
func runEnd(ctx context.Context, o spec.Options, r spec.Role, out report.Output, listening func(net.Addr)) error {
	fitRuntime(o)
	if err := o.Check(); err != nil {
		return err
	}
	shared := harness.NewEnd(&o, r, out)
	var e end = &rdma.End{End: shared}
	if o.Test.Datagrams() {
		e = &datagram.End{End: shared}
	}
	defer e.Close()
	if err := e.Open(); err != nil {
		return err
	}
	if r == spec.Client {
		return e.Dial(ctx)
	}
	return e.Serve(ctx, listening)
}

// fitRuntime keeps a spare P, on which the device's goroutines, the timers and the exchange
// run while the timed loops spin. Crowded loops give way to those, and to each other,
// which is far cheaper on a P for each core than through the kernel. Setting the number
// also stops the runtime from lowering it when the process is pinned. The kernel's sockets
// do not spin, and a spare P only slows them.
func fitRuntime(o spec.Options) {
	if o.Threads > host.Cores() || o.Kernel {
		runtime.GOMAXPROCS(host.Cores())
	} else {
		runtime.GOMAXPROCS(max(o.Threads+1, runtime.GOMAXPROCS(0)))
	}
}
