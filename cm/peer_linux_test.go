package cm_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

const peerAddress = "127.0.0.1:7471"

// runPeer is another process. It prints a line at each step, and ends with its input.
func runPeer(role string) {
	go func() {
		ctx := context.Background()
		if run := streamRoles[role]; run != nil {
			run(ctx)
			return
		}
		if role == "client" {
			cm.Dial(ctx, peerAddress) // the test may never answer
			return
		}
		l := must(cm.Listen(ctx, peerAddress))
		fmt.Println("listening")
		if r := must(l.Next(ctx)); role == "server" {
			must(r.Accept(ctx))
		}
		fmt.Println("asked")
	}()
	io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

type peer struct {
	process *os.Process
	lines   *bufio.Reader
	kill    func()
}

func (w *world) startPeer(role string) *peer {
	cmd := self(envPeer + "=" + role)
	if strings.HasPrefix(role, "abroad") {
		netns.Unshare(cmd, netns.Net)
	}
	must(cmd.StdinPipe())
	p := &peer{lines: bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	p.process, p.kill = cmd.Process, func() {
		cmd.Process.Kill()
		cmd.Wait()
	}
	w.Cleanup(p.kill)
	if role != "client" {
		p.step()
	}
	return p
}

func (p *peer) step() { must(p.lines.ReadString('\n')) }

func (p *peer) stop() {
	check(p.process.Signal(syscall.SIGSTOP))
	must(syscall.Wait4(p.process.Pid, nil, syscall.WUNTRACED, nil))
}

func TestLocalPeerDeath(t *testing.T) {
	dial := func(w *world) outcome {
		return background(func() (*cm.Conn, error) { return cm.Dial(w.ctx, peerAddress) })
	}
	for name, test := range map[string]func(*world){
		"server, listening": func(w *world) {
			w.startPeer("server").kill()
			_, err := dial(w)()
			w.want(err, cm.ErrRefused)
		},
		"server, stopped": func(w *world) {
			p := w.startPeer("server")
			p.stop()
			dialled := dial(w)
			p.kill()
			if _, err := dialled(); !errors.Is(err, cm.ErrRefused) {
				w.want(err, cm.ErrDisconnected)
			}
		},
		"server, undecided": func(w *world) {
			p, dialled := w.startPeer("idle server"), dial(w)
			p.step()
			p.kill()
			_, err := dialled()
			w.want(err, cm.ErrDisconnected)
		},
		"server, connected": func(w *world) {
			p := w.startPeer("server")
			c := must(dial(w)())
			defer c.Close()
			p.kill()
			w.wantEnd(c, cm.ErrDisconnected)
			_, err := c.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpWrite})
			w.wantText(err, "died")
		},
		"client, undecided": func(w *world) {
			l, p := w.listenAt(peerAddress), w.startPeer("client")
			defer l.Close()
			r := must(l.Next(w.ctx))
			p.kill()
			_, err := r.Accept(w.ctx)
			w.want(err, cm.ErrDisconnected)
		},
		"client, accepted": func(w *world) {
			l, p := w.listenAt(peerAddress), w.startPeer("client")
			defer l.Close()
			r := must(l.Next(w.ctx))
			p.stop()
			_, err := r.Accept(w.ctx, cm.WithPrepare(func(*cm.Conn) error { return p.process.Kill() }))
			w.want(err, cm.ErrDisconnected)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test(w)
			w.startPeer("server")
			check(must(dial(w)()).Close())
		})
	}
}

func TestThousandConnections(t *testing.T) {
	var limit syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	// Both ends are in this process, and take up to three descriptors between them.
	const others = 100
	n := int(min(1000, (limit.Cur-others)/3))
	eachPath(t, func(w *world, shm bool) {
		w.client, w.server = open(w.T, "roce_lo", shm), open(w.T, "roce_lo", shm)
		pd, cq := must(w.server.AllocPD()), must(w.server.CreateCQ(verbs.CQConfig{Size: 2 * n}))
		mr, srq := must(pd.AllocMR(8*n, verbs.AccessLocalWrite)), must(pd.CreateSRQ(verbs.SRQConfig{Depth: n}))
		for i := range n {
			must(srq.PostRecv(verbs.RecvWR{ID: uint64(i), SGL: []verbs.SGE{mr.SGE(8*i, 8)}}))
		}
		l := must(cm.Listen(w.ctx, peerAddress, cm.WithPD(pd), cm.WithQPConfig(verbs.QPConfig{SendCQ: cq, SRQ: srq, SendDepth: 4})))
		w.host = l.Addr().Addr()
		p := w.startPeer("client")
		victim := must(l.Accept(w.ctx))

		clientCQ := must(w.client.CreateCQ(verbs.CQConfig{}))
		small := cm.WithQPConfig(verbs.QPConfig{SendCQ: clientCQ, SendDepth: 4, RecvDepth: 1})
		var dials []outcome
		for range n {
			dials = append(dials, w.dial(w.ctx, l.Addr().Port(), small))
		}
		servers := map[verbs.QPN]*cm.Conn{}
		for range n {
			c := must(l.Accept(w.ctx))
			servers[c.QP().Endpoint().QPN] = c
		}

		p.kill()
		if _, err := victim.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpSend}); err == nil {
			w.Error("a send to a dead peer succeeded")
		}
		if shm {
			w.wantEnd(victim, cm.ErrDisconnected)
		}
		for _, dialled := range dials {
			c := must(dialled())
			name := fmt.Appendf(nil, "%8d", c.LocalAddr().Port())
			must(c.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpSend, Inline: name}))
			wc := w.next(cq)
			server := servers[wc.QPN]
			check(errors.Join(wc.Err(), server.Err()))
			if got := mr.Bytes()[8*wc.ID:][:8]; string(got) != string(name) || server.RemoteAddr() != c.LocalAddr() {
				w.Fatalf("%v sent %q, and %q came from %v", c.LocalAddr(), name, got, server.RemoteAddr())
			}
		}
		check(w.client.Close())
		for _, server := range servers {
			w.wantEnd(server, cm.ErrDisconnected)
		}
	})
}
