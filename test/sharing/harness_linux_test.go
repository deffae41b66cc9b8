package sharing

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

const (
	envEchoTo = "WEFT_TEST_ECHO_TO" // the endpoint that a child serves

	maxMessage = 100_000
	patience   = 30 * time.Second

	timeout     = 67 * time.Millisecond // perftest's
	retryBudget = 8 * timeout
)

func TestMain(m *testing.M) {
	if to := os.Getenv(envEchoTo); to != "" {
		echo(to)
		return
	}
	if role := os.Getenv(envRank); role != "" {
		rank(role)
		return
	}
	netns.Main(m)
}

func self(env string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env, "GORACE=atexit_sleep_ms=0"), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func must[T any](v T, err error) T { check(err); return v }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// end is an RC QP with a buffer for each direction.
type end struct {
	qp      *verbs.QP
	cq      *verbs.CQ
	in, out *verbs.MR
}

func newEnd(dev *verbs.Device) end {
	pd, cq := must(dev.AllocPD()), must(dev.CreateCQ(verbs.CQConfig{}))
	e := end{
		qp:  must(pd.CreateQP(verbs.QPConfig{SendCQ: cq})),
		cq:  cq,
		in:  must(pd.AllocMR(maxMessage, verbs.AccessLocalWrite)),
		out: must(pd.AllocMR(maxMessage, verbs.AccessLocalWrite)),
	}
	check(e.qp.ToInit(verbs.InitAttr{}))
	check(e.post())
	return e
}

func (e end) connect(peer verbs.Endpoint) error { return connect(e.qp, peer) }

func connect(qp *verbs.QP, peer verbs.Endpoint) error {
	if err := qp.ToRTR(verbs.RTRAttr{Peer: peer}); err != nil {
		return err
	}
	return qp.ToRTS(verbs.RTSAttr{Timeout: timeout, Retries: 7})
}

func (e end) post() error {
	_, err := e.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{e.in.SGE(0, maxMessage)}})
	return err
}

func (e end) send(ctx context.Context, size int) error {
	_, err := e.qp.Do(ctx, verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{e.out.SGE(0, size)}})
	return err
}

// receive returns the next message, which is valid until post.
func (e end) receive(ctx context.Context) ([]byte, error) {
	var wcs [1]verbs.WC
	if _, err := e.cq.Wait(ctx, wcs[:]); err != nil {
		return nil, err
	}
	return e.in.Bytes()[:wcs[0].Length], wcs[0].Err()
}

// echo is a child's life: it prints its endpoint, and returns each message until
// its input ends.
func echo(to string) {
	var peer verbs.Endpoint
	check(peer.UnmarshalText([]byte(to)))
	dev := must(verbs.Open("roce_lo"))
	defer dev.Close()
	e := newEnd(dev)
	check(e.connect(peer))
	fmt.Println(e.qp.Endpoint())
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	for {
		message, err := e.receive(ctx)
		if err == nil {
			copy(e.out.Bytes(), message)
			check(e.post())
			err = e.send(ctx, len(message))
		}
		if ctx.Err() != nil {
			return
		}
		check(err)
	}
}

// child is a process that echoes, and the test's end of the connection to it.
type child struct {
	end
	cmd   *exec.Cmd
	input io.Closer
}

func startChild(t *testing.T, dev *verbs.Device) child {
	c := child{end: newEnd(dev)}
	c.cmd = self(envEchoTo + "=" + c.qp.Endpoint().String())
	c.input = must(c.cmd.StdinPipe())
	lines := bufio.NewScanner(must(c.cmd.StdoutPipe()))
	check(c.cmd.Start())
	t.Cleanup(c.kill)
	var peer verbs.Endpoint
	lines.Scan()
	check(peer.UnmarshalText(lines.Bytes()))
	check(c.connect(peer))
	return c
}

func (c child) exit() error {
	c.input.Close()
	return c.cmd.Wait()
}

func (c child) kill() {
	c.cmd.Process.Kill()
	c.cmd.Wait()
}

func (c child) stop() {
	check(c.cmd.Process.Signal(syscall.SIGSTOP))
	must(syscall.Wait4(c.cmd.Process.Pid, nil, syscall.WUNTRACED, nil))
}

func (c child) resume() { check(c.cmd.Process.Signal(syscall.SIGCONT)) }
