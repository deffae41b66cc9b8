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
	"github.com/weft/weft/internal/tools/perf/host"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/rdma"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// With --local the client starts the server, and sends it an order on its standard
// input. The server replies on its standard output: with its port, and later with
// its failure, if any. It stops when its input ends, as that does however the
// client dies.

type order struct {
	Options spec.Options
	CPUs    []host.CPU
	// Server, if set, is the command line of a server. The child is then the client (isolated.go).
	Server   []string
	Progress bool // The client has a terminal.
}

type reply struct {
	Port    int
	Failure string
	// These are a client's Output.
	Results, Notices, Progress string
}

// exitTimeout is how long the server has to exit once it is told to.
const exitTimeout = 3 * time.Second

// RunLocal runs both ends of a test on this host. It starts child, which must call
// [ServeLocal] on its standard input and output, and pins each process to a core
// for each thread, or to half the cores.
func RunLocal(ctx context.Context, o spec.Options, child *exec.Cmd, out report.Output) error {
	if o.Test.Datagrams() {
		return runIsolated(ctx, o, child, out)
	}
	o.Device = cmp.Or(o.Device, "roce_lo")
	o.SourceIP = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	o.Host, o.Port = o.SourceIP.String(), 0
	if err := o.Check(); err != nil {
		return err
	}
	e := &rdma.End{End: harness.NewEnd(&o, spec.Client, out)}
	defer e.Close()
	err := e.Open()
	if err == nil && o.CM { // The connection manager goes by the device's addresses.
		o.SourceIP, err = e.OwnAddress()
		o.Host = o.SourceIP.String()
	}
	if err != nil {
		return err
	}
	s, err := startChild(child, out)
	if err != nil {
		return fmt.Errorf("cannot start the local server: %w", err)
	}
	return s.lead(ctx, o, func(port int) error {
		o.Port = port
		return e.Dial(ctx)
	})
}

// lead gives the server its order and its cores, and runs the client on others.
func (s *localChild) lead(ctx context.Context, o spec.Options, runClient func(port int) error) error {
	cpus := host.AllowedCPUs()
	each := min(o.Threads, len(cpus)/2)
	s.give(order{Options: o, CPUs: cpus[:each]})
	port, err := s.port(ctx)
	if err == nil {
		host.Pin(cpus[each:][:each])
		fitRuntime(o)
		err = runClient(port)
	}
	failure := s.stop()
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, perftest.ErrPeerGone):
		return fmt.Errorf("the local server failed: %s", failure)
	}
	return err
}

type localChild struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	ports   chan int
	done    chan struct{} // It is closed when the output ends.
	failure string        // It is set before done is closed.
}

func startChild(cmd *exec.Cmd, out report.Output) (*localChild, error) {
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &localChild{cmd: cmd, input: input, ports: make(chan int, 1), done: make(chan struct{})}
	go s.readReplies(json.NewDecoder(output), out)
	return s, nil
}

// give fails only if the child has died, which the end of its output tells.
func (s *localChild) give(o order) { _ = json.NewEncoder(s.input).Encode(o) }

func (s *localChild) readReplies(replies *json.Decoder, out report.Output) {
	defer close(s.done)
	for s.failure == "" {
		var r reply
		if replies.Decode(&r) != nil {
			return
		}
		s.failure = r.Failure
		if r.Port != 0 {
			s.ports <- r.Port
		}
		if err := r.print(out); err != nil {
			s.failure = err.Error()
		}
	}
}

func (s *localChild) port(ctx context.Context) (int, error) {
	select {
	case port := <-s.ports:
		return port, nil
	case <-s.done:
		return 0, perftest.ErrPeerGone
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	case <-time.After(perftest.SetUpTimeout):
		return 0, fmt.Errorf("the local server did not start in %v: is the host overloaded?", perftest.SetUpTimeout)
	}
}

// stop ends the child, and returns what is known of how it ended.
func (s *localChild) stop() string {
	s.input.Close()
	defer time.AfterFunc(exitTimeout, func() { _ = s.cmd.Process.Kill() }).Stop()
	<-s.done
	_ = s.cmd.Wait() // ProcessState has the outcome.
	return cmp.Or(s.failure, s.cmd.ProcessState.String())
}

// ServeLocal is the child that [RunLocal] starts. A failure of the test is the
// parent's to print, and so is no error here.
func ServeLocal(ctx context.Context, input io.Reader, output io.Writer) error {
	var o order
	if err := json.NewDecoder(input).Decode(&o); err != nil {
		return fmt.Errorf("this command is for weft perf --local to start, and got no order from it: %w", err)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		_, _ = io.Copy(io.Discard, input)
		stop(perftest.ErrPeerGone)
	}()

	replies := json.NewEncoder(output)
	var err error
	if o.Server != nil {
		err = o.runIsolatedClient(ctx, relayTo(replies, o.Progress))
	} else {
		err = o.runServer(ctx, func(addr net.Addr) {
			if err := replies.Encode(reply{Port: addr.(*net.TCPAddr).Port}); err != nil {
				stop(err)
			}
		})
	}
	if err != nil {
		return replies.Encode(reply{Failure: err.Error()})
	}
	return nil
}

func (o order) runServer(ctx context.Context, listening func(net.Addr)) error {
	host.Pin(o.CPUs)
	if o.Options.Test.Datagrams() {
		if err := cmp.Or(vethEnds[spec.Server].raise(), vethEnds[spec.Server].awaitCarrier(ctx)); err != nil {
			return err
		}
	}
	return runEnd(ctx, o.Options, spec.Server, report.Output{Results: io.Discard, Notices: io.Discard}, listening)
}
