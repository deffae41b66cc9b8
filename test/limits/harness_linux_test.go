package limits

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/verbs"
)

// envPeer makes the process a peer, and names its hardship.
const envPeer = "WEFT_TEST_PEER"

const regionSize = 1 << 16

func TestMain(m *testing.M) {
	if name := os.Getenv(envPeer); name != "" {
		serve(hardships[name])
		return
	}
	os.Exit(m.Run())
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// end is a device with one RC QP.
type end struct {
	dev *verbs.Device
	pd  *verbs.PD
	cq  *verbs.CQ
	qp  *verbs.QP
	mr  *verbs.MR
}

// card is what a peer needs of an end.
type card struct {
	Endpoint verbs.Endpoint
	Region   verbs.RemoteBuffer
}

func newEnd() *end {
	e := &end{dev: must(verbs.Open("roce_lo"))}
	e.pd, e.cq = must(e.dev.AllocPD()), must(e.dev.CreateCQ(verbs.CQConfig{}))
	e.qp = must(e.pd.CreateQP(verbs.QPConfig{SendCQ: e.cq}))
	e.mr = must(e.pd.AllocMR(regionSize, verbs.AccessAll))
	return e
}

func openEnd(t *testing.T) *end {
	e := newEnd()
	t.Cleanup(func() { e.dev.Close() })
	return e
}

func joinedEnds(t *testing.T) (a, b *end) {
	a, b = openEnd(t), openEnd(t)
	check(a.qp.Connect(b.qp.Endpoint()))
	check(b.qp.Connect(a.qp.Endpoint()))
	return a, b
}

func (e *end) card() card { return card{e.qp.Endpoint(), e.mr.Remote()} }

func (e *end) do(wr verbs.SendWR) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := e.qp.Do(ctx, wr)
	return err
}

// roundTrip writes to a region of the peer's, and reads that back.
func (e *end) roundTrip(to verbs.RemoteBuffer, value byte) error {
	const size = 4096
	out, back := e.mr.Bytes()[size:][:size], e.mr.Bytes()[2*size:][:size]
	for i := range out {
		out[i] = value + byte(i)
	}
	if err := e.do(verbs.SendWR{Op: verbs.OpWrite, SGL: []verbs.SGE{e.mr.SGE(size, size)}, Remote: to}); err != nil {
		return err
	}
	if err := e.do(verbs.SendWR{Op: verbs.OpRead, SGL: []verbs.SGE{e.mr.SGE(2*size, size)}, Remote: to}); err != nil {
		return err
	}
	if string(out) != string(back) {
		return fmt.Errorf("the bytes from %d on have come back changed", value)
	}
	return nil
}

// hardship is what a peer does to itself before it opens its device, and before it connects.
type hardship struct{ first, later func() }

// report is a peer's last word.
type report struct {
	Path        verbs.Path
	AddedKiB    int // of addresses, by connecting and a round trip
	ResidentKiB int
}

func serve(h hardship) {
	if h.first != nil {
		h.first()
	}
	e, in, out := newEnd(), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	before := sharedKiB()
	if h.later != nil {
		h.later()
	}
	var other card
	check(out.Encode(e.card()))
	check(in.Decode(&other))
	check(e.qp.Connect(other.Endpoint))
	check(e.roundTrip(other.Region, 1))
	check(out.Encode(report{e.qp.Path(), sharedKiB() - before, status("VmRSS")}))
	io.Copy(io.Discard, os.Stdin)
}

type peer struct {
	*exec.Cmd
	card
	report
}

// startPeer connects e to a new process, which has made a round trip when this returns.
func startPeer(t *testing.T, e *end, hardship string) *peer {
	p := &peer{Cmd: exec.Command(must(os.Executable()))}
	p.Env, p.Cmd.Stderr = append(os.Environ(), envPeer+"="+hardship), os.Stderr
	p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	in, out := must(p.StdinPipe()), json.NewDecoder(must(p.StdoutPipe()))
	check(p.Start())
	t.Cleanup(func() { p.Process.Kill(); p.Wait() })
	err := out.Decode(&p.card)
	if err == nil {
		check(e.qp.Connect(p.Endpoint))
		check(json.NewEncoder(in).Encode(e.card()))
		err = out.Decode(&p.report)
	}
	if err != nil {
		t.Fatalf("the peer has failed: %v", err)
	}
	return p
}

// sharedKiB adds up the mappings of Weft's files. A new thread would add 72 MiB to VmSize.
func sharedKiB() (total int) {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		var from, to int
		if strings.Contains(line, "memfd:weft-") {
			must(fmt.Sscanf(line, "%x-%x", &from, &to))
		}
		total += (to - from) >> 10
	}
	return total
}

func status(name string) int { return counter("status", name) }

// counter returns a number from a file in /proc/self.
func counter(file, name string) (value int) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/"+file))), name+":")
	must(fmt.Sscan(rest, &value))
	return value
}

// lower sets a soft limit, and returns what undoes that.
func lower(resource int, to uint64) (restore func()) {
	var was unix.Rlimit
	check(unix.Getrlimit(resource, &was))
	check(unix.Setrlimit(resource, &unix.Rlimit{Cur: min(to, was.Cur), Max: was.Max}))
	return func() { check(unix.Setrlimit(resource, &was)) }
}

var hardships = map[string]hardship{
	"none":        {},
	"no files":    {first: func() { lower(unix.RLIMIT_FSIZE, 0) }},
	"small files": {first: func() { lower(unix.RLIMIT_FSIZE, 1<<30) }},
	"few descriptors": {later: func() {
		lower(unix.RLIMIT_NOFILE, uint64(len(must(os.ReadDir("/proc/self/fd")))+24))
	}},
	"locked": {first: func() { check(unix.Mlockall(unix.MCL_CURRENT | unix.MCL_FUTURE)) }},
	"locked later": {later: func() {
		pd := must(must(verbs.Open("roce_lo")).AllocPD())
		for range 16 {
			check(must(pd.AllocMR(256<<20, 0)).Close())
		}
		check(unix.Mlockall(unix.MCL_CURRENT | unix.MCL_FUTURE))
	}},
}
