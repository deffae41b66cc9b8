package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

func TestMain(m *testing.M) { netns.Main(m) }

func must[T any](v T, err error) T { check(err); return v }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// screen is what the sink has printed.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(b)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// await waits for some text, and returns what follows it.
func (s *screen) await(t *testing.T, want string) string {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, rest, ok := strings.Cut(s.String(), want); ok {
			return rest
		}
	}
	t.Fatalf("the sink did not print %q", want)
	return ""
}

func TestSink(t *testing.T) {
	c := must(parse(strings.Fields("-local 127.0.0.1 -qpn 0x100 -peer 127.0.0.1 -peer-qpn 0x4011 -psn 0xfffffe -mtu 1024 -size 8192"), os.Stderr))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var out screen
	defer func() { t.Log(out.String()) }()
	go func() { fmt.Fprintln(&out, "ended:", run(ctx, c, &out)) }()
	out.await(t, "RC QP 0x100 on 127.0.0.1, UDP port 4791, MTU 1024")
	var region verbs.RemoteBuffer
	must(fmt.Sscanf(out.await(t, "region at "), "%v, key %v, %d", &region.Addr, &region.Key, &region.Length))

	dev := must(verbs.Open("roce_lo", verbs.WithSharedMemory(false)))
	defer dev.Close()
	pd := must(dev.AllocPD())
	qp := must(pd.CreateQP(verbs.QPConfig{SendCQ: must(dev.CreateCQ(verbs.CQConfig{})), Number: 0x4011}))
	connect := func() {
		check(qp.ToReset())
		check(qp.ToInit(verbs.InitAttr{}))
		check(qp.ToRTR(verbs.RTRAttr{Peer: verbs.Endpoint{GID: c.local, QPN: 0x100, MTU: 1024}}))
		check(qp.ToRTS(verbs.RTSAttr{PSN: 0xfffffe, Timeout: 2 * time.Second}))
	}
	connect()
	data := must(pd.RegMR([]byte(strings.Repeat("weft", 2048)), 0))
	must(qp.Do(ctx, verbs.SendWR{Op: verbs.OpWriteImm, Imm: 7, SGL: []verbs.SGE{data.SGE(0, 8192)}, Remote: region}))
	out.await(t, "write of 8192 bytes, immediate 0x7")
	must(qp.Do(ctx, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("one")}))
	out.await(t, "send of "+describe([]byte("one")))

	// This is a SEND Only for the sink's QP, with zeros for a CRC. From some ports
	// those would be right.
	stray := must(net.DialUDP("udp4", &net.UDPAddr{Port: 5000}, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 4791}))
	defer stray.Close()
	must(stray.Write([]byte{4, 0, 0xff, 0xff, 0, 0, 1, 0, 15: 0}))
	out.await(t, "invariant CRC is wrong")

	wrong := region
	wrong.Key++
	if _, err := qp.Do(ctx, verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("bad"), Remote: wrong}); err == nil {
		t.Error("a write with a wrong key succeeded")
	}
	out.await(t, "the QP has sent a NAK")
	out.await(t, "waiting again, from PSN 0xfffffe")
	connect()
	must(qp.Do(ctx, verbs.SendWR{Op: verbs.OpSend, Inline: []byte("two")}))
	out.await(t, "send of "+describe([]byte("two")))

	stop()
	out.await(t, "the region holds "+describe(data.Bytes()))
	out.await(t, "ended: <nil>")
}

func TestMistakesAreExplained(t *testing.T) {
	const good = "-local 127.0.0.1 -peer 127.0.0.2 -peer-qpn 2 "
	for args, want := range map[string]string{
		"-local 127.0.0.1":        "give -local, -peer and -peer-qpn",
		good + "-psn 0x1000000":   "from 0 to 0xffffff",
		good + "-peer fpga":       "give an IP address",
		good + "extra":            "not a flag",
		good + "-local 192.0.2.1": "give -local one of [",
		good + "-mtu 1500":        "power of two",
	} {
		var out screen
		c, err := parse(strings.Fields(args), &out)
		if err == nil {
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			err = run(ended, c, &out)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
