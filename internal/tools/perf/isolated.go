package perf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// With --local, a test of datagrams runs over a veth pair between two new network namespaces.
// A Go process cannot enter a user namespace, so the client is a child too: it starts the
// server, and replies with its output. The pair goes when they do.

// vethEnd is an end of the pair.
type vethEnd struct {
	name string
	// index differs between the ends, or the kernel takes up to a second to see the carrier.
	index          int
	kernel, rawnet netip.Prefix
}

// The addresses are of the range for benchmarks (RFC 2544).
var vethEnds = [...]vethEnd{
	spec.Server: {"server", 101, netip.MustParsePrefix("198.18.0.1/24"), netip.MustParsePrefix("198.18.0.11/24")},
	spec.Client: {"client", 102, netip.MustParsePrefix("198.18.0.2/24"), netip.MustParsePrefix("198.18.0.12/24")},
}

// place returns the options of the end that runs here.
func (v vethEnd) place(o spec.Options) spec.Options {
	o.Host, o.Port = vethEnds[spec.Server].kernel.Addr().String(), 0
	o.SourceIP = v.kernel.Addr()
	if !o.Kernel {
		o.Device, o.Address = "roce_"+v.name, v.rawnet
	}
	return o
}

func (v vethEnd) awaitCarrier(ctx context.Context) error {
	for start := time.Now(); time.Since(start) < perftest.HelloTimeout && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if netif, err := net.InterfaceByName(v.name); err != nil || netif.Flags&net.FlagRunning != 0 {
			return err
		}
	}
	return harness.CauseOr(ctx, fmt.Errorf("the veth pair did not come up in %v: is the host overloaded?", perftest.HelloTimeout))
}

func runIsolated(ctx context.Context, o spec.Options, child *exec.Cmd, out report.Output) error {
	o = vethEnds[spec.Client].place(o)
	if err := cmp.Or(o.Check(), isolate(child)); err != nil {
		return err
	}
	c, err := startChild(child, out)
	if err != nil {
		return fmt.Errorf("--local cannot make a network namespace (%w): run it as root, or allow unprivileged user namespaces", err)
	}
	c.give(order{Options: o, Server: child.Args, Progress: out.Progress != nil})
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	switch outcome := c.stop(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case c.failure != "":
		return errors.New(outcome)
	case !child.ProcessState.Success():
		return fmt.Errorf("the local client failed: %s", outcome)
	}
	return nil
}

func (o order) runIsolatedClient(ctx context.Context, out report.Output) error {
	child, own := exec.Command(o.Server[0], o.Server[1:]...), vethEnds[spec.Client]
	if err := isolate(child); err != nil {
		return err
	}
	s, err := startChild(child, out)
	if err != nil {
		return fmt.Errorf("cannot start the local server: %w", err)
	}
	err = makeVeth(own, vethEnds[spec.Server], child.Process.Pid)
	if err == nil {
		err = own.raise()
	}
	if err != nil {
		s.stop()
		return err
	}
	return s.lead(ctx, vethEnds[spec.Server].place(o.Options), func(port int) error {
		if err := own.awaitCarrier(ctx); err != nil {
			return err
		}
		o.Options.Port = port
		return Run(ctx, o.Options, out)
	})
}

// relay is a writer that sends each text as a reply.
type relay func(text string) error

func (r relay) Write(text []byte) (int, error) { return len(text), r(string(text)) }

// relayTo needs no lock: the meter stops before anything else is printed.
func relayTo(replies *json.Encoder, progress bool) report.Output {
	out := report.Output{
		Results: relay(func(text string) error { return replies.Encode(reply{Results: text}) }),
		Notices: relay(func(text string) error { return replies.Encode(reply{Notices: text}) }),
	}
	if progress {
		out.Progress = relay(func(text string) error { return replies.Encode(reply{Progress: text}) })
	}
	return out
}

func (r reply) print(out report.Output) (err error) {
	switch {
	case r.Results != "":
		_, err = io.WriteString(out.Results, r.Results)
	case r.Notices != "":
		fmt.Fprint(out.Notices, r.Notices)
	case r.Progress != "":
		fmt.Fprint(out.Progress, r.Progress)
	}
	return err
}
