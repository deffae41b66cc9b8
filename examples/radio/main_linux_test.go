package main

import (
	"io"
	"strings"
	"testing"

	"github.com/weft/weft/test/netns"
)

func TestMain(m *testing.M) { netns.Main(m) }

// The test waits for the frame itself, since on a busy machine its acknowledgement may be late.
func TestOnLoopback(t *testing.T) {
	var nodes [2]*mac
	for i := range nodes {
		device := must(open(nil, "roce_lo"))
		defer device.Close()
		nodes[i] = must(join(t.Context(), device, config{pan: 1, addr: shortAddr(i)}))
		defer nodes[i].close()
	}
	for nodes[0].send(1, []byte("hello")) == errNoAck {
	}
	if p := must(nodes[1].receive(t.Context())); string(p.payload) != "hello" || p.from != 0 {
		t.Errorf("got %+v", p)
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for want, o := range map[string]options{
		"give -sensors":     {},
		"leave out -device": {sensors: 1, device: "roce_lo", loss: 0.1},
		"from 0 to 1":       {sensors: 1, loss: 2},
	} {
		if err := run(t.Context(), o, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}
