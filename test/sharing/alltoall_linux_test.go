package sharing

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

const envRank = "WEFT_TEST_RANK" // a child's number, and how many there are

func TestAllToAll(t *testing.T) { allToAll(t, 40) }

// allToAll has n processes connect at once, and each send every one a message.
func allToAll(t *testing.T, n int) {
	for _, shm := range []string{"on", "off"} {
		t.Run("shm="+shm, func(t *testing.T) {
			t.Setenv("WEFT_SHM", shm)
			runRanks(t, n)
		})
	}
}

func runRanks(t *testing.T, n int) {
	inputs, outputs := make([]io.Writer, n), make([]*bufio.Reader, n)
	for i := range n {
		cmd := self(fmt.Sprintf("%s=%d %d", envRank, i, n))
		inputs[i], outputs[i] = must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
		check(cmd.Start())
		t.Cleanup(func() { cmd.Wait() })
		defer cmd.Process.Kill()
	}
	hear := func() (lines [][]string) {
		for i, output := range outputs {
			line, err := output.ReadString('\n')
			if err != nil {
				t.Fatalf("process %d has failed: %v", i, err)
			}
			lines = append(lines, strings.Fields(line))
		}
		return lines
	}
	endpoints := hear()
	for i, input := range inputs {
		var peers strings.Builder
		for _, theirs := range endpoints {
			fmt.Fprintln(&peers, theirs[i])
		}
		must(io.WriteString(input, peers.String()))
	}
	hear()
	for _, input := range inputs {
		must(fmt.Fprintln(input))
	}
	hear()
}

// rank is the life of a process of allToAll. It prints a line after each step, and panics if one fails.
func rank(role string) {
	const size = 8
	var me, n int
	must(fmt.Sscan(role, &me, &n))
	check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: 1024}))
	dev := must(verbs.Open("roce_lo"))
	pd, cq := must(dev.AllocPD()), must(dev.CreateCQ(verbs.CQConfig{Size: 2 * n}))
	mr := must(pd.RegMR(make([]byte, size*(n+1)), verbs.AccessLocalWrite))
	binary.BigEndian.PutUint64(mr.Bytes()[size*n:], uint64(me+1))
	qps, endpoints := make([]*verbs.QP, n), make([]string, n)
	for i := range qps {
		qps[i] = must(pd.CreateQP(verbs.QPConfig{SendCQ: cq, SendDepth: 1, RecvDepth: 1}))
		check(qps[i].ToInit(verbs.InitAttr{}))
		must(qps[i].PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.SGE(size*i, size)}}))
		endpoints[i] = qps[i].Endpoint().String()
	}
	fmt.Println(strings.Join(endpoints, " "))

	input := bufio.NewScanner(os.Stdin)
	for _, qp := range qps {
		var peer verbs.Endpoint
		input.Scan()
		check(peer.UnmarshalText(input.Bytes()))
		check(connect(qp, peer))
	}
	fmt.Println("connected")

	input.Scan()
	for i := range qps {
		must(qps[(me+i)%n].PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.SGE(size*n, size)}}))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	var wcs [1]verbs.WC
	for range 2 * n {
		must(cq.Wait(ctx, wcs[:]))
		check(wcs[0].Err())
	}
	for i := range n {
		if got := binary.BigEndian.Uint64(mr.Bytes()[size*i:]); got != uint64(i+1) {
			panic(fmt.Sprintf("process %d has %d from process %d", me, got, i))
		}
	}
	fmt.Println("done")
	input.Scan() // the others may still need its acknowledgements
}
