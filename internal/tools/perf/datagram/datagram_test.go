package datagram

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/test/perfkit"
	"github.com/weft/weft/verbstest"
)

// side is an end under test.
type side struct {
	*End
	results, notices bytes.Buffer
	ctx              context.Context
	err              error
}

// pair is indexed by role.
type pair [2]*side

func (p pair) run() {
	var conns [2]net.Conn
	conns[spec.Server], conns[spec.Client] = net.Pipe()
	var wg sync.WaitGroup
	for r, s := range p {
		wg.Go(func() { s.err = s.Run(s.ctx, conns[r]) })
	}
	wg.Wait()
}

func (s *side) document(t *testing.T) report.Document {
	t.Helper()
	var doc report.Document
	if err := json.Unmarshal(s.results.Bytes(), &doc); err != nil {
		t.Fatalf("%v in %q", err, &s.results)
	}
	return doc
}

// newDatagramPair puts the ends on two hosts of a fabric.
func newDatagramPair(t *testing.T, command string) (p pair) {
	t.Helper()
	fabric, err := verbstest.NewFabric(verbstest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { fabric.Close() })
	for r := range p {
		node, err := fabric.AddHost()
		if err != nil {
			t.Fatal(err)
		}
		o, s := perfkit.OptionsOf(t, command), &side{ctx: t.Context()}
		o.Address = netip.MustParsePrefix(fmt.Sprintf("10.1.0.%d/24", r+1))
		s.End = &End{End: harness.NewEnd(&o, spec.Role(r), report.Output{Results: &s.results, Notices: &s.notices})}
		s.Dev = node.Device()
		s.WarmUp = 5
		if err := s.Open(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.carrier.close)
		p[r] = s
	}
	return p
}

// tampered replaces the nth payload that is sent with any number of others.
type tampered struct {
	carrier
	nth     int
	replace func([]byte) [][]byte
}

func (c *tampered) send(payloads [][]byte) error {
	for _, payload := range payloads {
		out := [][]byte{payload}
		if c.nth--; c.nth == 0 {
			out = c.replace(slices.Clone(payload))
		}
		for i := range out {
			if err := c.carrier.send(out[i:][:1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// tamper runs the test. The first payload is the greeting, and the next five warm up.
func tamper(t *testing.T, command string, nth int, replace func([]byte) [][]byte) pair {
	p := newDatagramPair(t, command+" -s 64 -n 20 -json")
	p[spec.Client].carrier, p[spec.Client].LossTimeout = &tampered{p[spec.Client].carrier, nth, replace}, 500*time.Millisecond
	p.run()
	return p
}

func drop([]byte) [][]byte { return nil }

func TestLostDatagrams(t *testing.T) {
	t.Run("bandwidth", func(t *testing.T) {
		t.Parallel()
		for _, s := range tamper(t, "udp_bw", 10, drop) {
			if s.err != nil {
				t.Fatal(s.err)
			}
			if e := s.document(t).Results[0]; e.Iterations != 20 || *e.Lost != 1 || !strings.HasPrefix(s.notices.String(), "1 of the client's 20") {
				t.Errorf("the %v printed %s%s", s.Role, &s.results, &s.notices)
			}
		}
	})
	for nth, want := range map[int]string{1: "does not answer", 10: "lost after 3 round trips"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			p := tamper(t, "raw_lat", nth, drop)
			perfkit.WantError(t, p[spec.Client].err, want)
			perfkit.WantError(t, p[spec.Server].err, "the peer left")
		})
	}
}

func TestWrongDatagrams(t *testing.T) {
	for name, replace := range map[string]func([]byte) [][]byte{
		"flipped":  func(b []byte) [][]byte { b[len(b)-1] ^= 1; return [][]byte{b} },
		"cut":      func(b []byte) [][]byte { return [][]byte{b[:len(b)-1]} },
		"repeated": func(b []byte) [][]byte { return [][]byte{b, b} },
	} {
		for _, test := range spec.DatagramTests() {
			if name == "repeated" && test.Kind == spec.Bandwidth {
				continue // the round may end on its count, before the last message
			}
			if p := tamper(t, test.String(), 10, replace); !errors.Is(p[spec.Server].err, harness.ErrWrongData) || p[spec.Client].err == nil {
				t.Errorf("%v, %s: the server got %v, and the client %v", test, name, p[spec.Server].err, p[spec.Client].err)
			}
		}
	}
}

func TestEarlierRoundsAreIgnored(t *testing.T) {
	earlier, d := newDeck(15, 9, 1), newDeck(16, 9, 1)
	for _, payload := range earlier.payloads {
		if _, current, err := d.check(payload); current || err != nil {
			t.Errorf("%x is current, or gives %v", payload, err)
		}
	}
}

// still is a carrier that gives back what it last sent, so that only the loops can allocate.
type still struct {
	carrier
	last [][]byte
}

func (c *still) send(payloads [][]byte) error { c.last = payloads; return nil }

func (c *still) receive() ([][]byte, error) { return c.last, nil }

func TestVolleysDoNotAllocate(t *testing.T) {
	v := &volley{Plan: spec.Plan{Messages: 1000}, carrier: new(still), deck: newDeck(1, 64, 32), batch: 32, samples: new(report.Histogram)}
	if n := testing.AllocsPerRun(5, func() { v.elapsed = 0; _, _ = v.ping(), v.stream() }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
