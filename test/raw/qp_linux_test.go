//go:build tools

package raw

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/wire/ether"
	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// cable joins two interfaces that have no address, and so send nothing of their own.
var cable = sync.OnceFunc(func() {
	netns.IP("link add left numrxqueues 2 numtxqueues 2 type veth peer name right numrxqueues 2 numtxqueues 2",
		"link set left addrgenmode none", "link set right addrgenmode none", "link set left up", "link set right up")
})

const slotSize, slots = 2048, 64

type station struct {
	t   *testing.T
	dev *verbs.Device
	cq  *verbs.CQ
	qp  *verbs.QP
	mr  *verbs.MR
}

func open(t *testing.T, netif string, options ...verbs.Option) *verbs.Device {
	cable()
	dev := must(verbs.Open("roce_"+netif, options...))
	t.Cleanup(func() { dev.Close() })
	return dev
}

func newStation(t *testing.T, dev *verbs.Device, flows ...verbs.FlowConfig) *station {
	pd := must(dev.AllocPD())
	s := &station{t: t, dev: dev, cq: must(dev.CreateCQ(verbs.CQConfig{Timestamps: true})), mr: must(pd.AllocMR(slots*slotSize, verbs.AccessLocalWrite))}
	s.qp = must(pd.CreateQP(verbs.QPConfig{Type: verbs.Raw, SendCQ: s.cq, MaxInline: 1024}))
	check(s.qp.Connect(verbs.Endpoint{}))
	for i := range slots {
		s.post(i)
	}
	for _, flow := range flows {
		must(s.qp.CreateFlow(flow))
	}
	return s
}

func (s *station) post(slot int) {
	must(s.qp.PostRecv(verbs.RecvWR{ID: uint64(slot), SGL: []verbs.SGE{s.mr.SGE(slot*slotSize, slotSize)}}))
}

func (s *station) send(frames ...[]byte) {
	for _, frame := range frames {
		must(s.qp.Do(s.t.Context(), verbs.SendWR{Op: verbs.OpSend, Inline: frame}))
	}
}

func (s *station) next() ([]byte, verbs.WC) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 10*time.Second)
	defer cancel()
	var wcs [1]verbs.WC
	must(s.cq.Wait(ctx, wcs[:]))
	check(wcs[0].Err())
	defer s.post(int(wcs[0].ID))
	return bytes.Clone(s.mr.Bytes()[wcs[0].ID*slotSize:][:wcs[0].Length]), wcs[0]
}

// expect receives the frames, in any order, since a link has several queues.
func (s *station) expect(frames ...[]byte) {
	s.t.Helper()
	want := map[string]bool{}
	for _, frame := range frames {
		want[string(frame)] = true
	}
	for range frames {
		got, _ := s.next()
		if !want[string(got)] {
			s.t.Fatalf("got the frame %x, want one of %x", got, frames)
		}
		delete(want, string(got))
	}
	time.Sleep(5 * time.Millisecond)
	if n := must(s.cq.Poll(make([]verbs.WC, 1))); n > 0 {
		s.t.Fatalf("got more than %d frames", len(frames))
	}
}

var macA, macB = ether.MAC{2, 0, 0, 0, 0, 0xa}, ether.MAC{2, 0, 0, 0, 0, 0xb}

const localType = 0x88b5

func plain(dst, src ether.MAC, text string) []byte {
	return append(ether.AppendHeader(nil, dst, src, localType), text...)
}

func packet(src, dst string, protocol ether.Protocol, fragment ether.Fragment) []byte {
	from, to := netip.MustParseAddrPort(src), netip.MustParseAddrPort(dst)
	h := ether.Header{Src: from.Addr(), Dst: to.Addr(), Protocol: protocol, HopLimit: 9, Fragment: fragment}
	frame := h.Append(ether.AppendHeader(nil, macA, macB, ether.TypeOf(h.Dst)), 20)
	return append(append(frame, byte(from.Port()>>8), byte(from.Port()), byte(to.Port()>>8), byte(to.Port())), make([]byte, 16)...)
}

func tagged(frame []byte, vlan byte) []byte {
	return bytes.Join([][]byte{frame[:12], {0x81, 0, 0xa0, vlan}, frame[12:]}, nil)
}

func TestFlowsChooseFrames(t *testing.T) {
	whole := ether.Fragment{}
	frames := [][]byte{
		0: plain(macB, macA, "to b"),
		1: tagged(plain(macB, macA, "tagged"), 7),
		2: packet("10.1.0.1:1", "10.2.0.2:2", ether.UDP, whole),
		3: packet("10.1.0.1:3", "10.3.0.2:2", ether.TCP, whole),
		4: packet("10.1.0.1:1", "10.2.0.2:2", ether.UDP, ether.Fragment{More: true}),
		5: tagged(packet("10.1.0.9:1", "10.2.0.3:2", ether.UDP, whole), 8),
		6: packet("[fd00::1]:1", "[fd01::2]:2", ether.UDP, whole),
		7: packet("[fd00::2]:1", "[fd01::3]:4", ether.TCP, whole),
	}
	prefix := netip.MustParsePrefix
	from := newStation(t, open(t, "left"))
	to := newStation(t, open(t, "right"))
	if from.qp.Path() != wantPath || to.qp.Path() != wantPath {
		t.Fatalf("the paths are %s and %s, want %s", from.qp.Path(), to.qp.Path(), wantPath)
	}
	for _, c := range []struct {
		flow verbs.FlowConfig
		want []int
	}{
		{verbs.FlowConfig{}, []int{0, 1, 2, 3, 4, 5, 6, 7}},
		{verbs.FlowConfig{DstMAC: macB[:]}, []int{0, 1}},
		{verbs.FlowConfig{SrcMAC: macA[:], EtherType: localType}, []int{0, 1}},
		{verbs.FlowConfig{VLAN: 7}, []int{1}},
		{verbs.FlowConfig{VLAN: 8, EtherType: 0x800, Protocol: 17, DstPort: 2}, []int{5}},
		{verbs.FlowConfig{DstIP: prefix("10.2.0.0/16")}, []int{2, 4, 5}},
		{verbs.FlowConfig{SrcIP: prefix("10.1.0.1/32"), Protocol: 17}, []int{2, 4}},
		{verbs.FlowConfig{EtherType: 0x800, Protocol: 17, SrcPort: 1, DstPort: 2}, []int{2, 5}},
		{verbs.FlowConfig{DstIP: prefix("fd01::/64")}, []int{6, 7}},
		{verbs.FlowConfig{SrcIP: prefix("fd00::2/128"), Protocol: 6, DstPort: 4}, []int{7}},
	} {
		for _, shared := range []bool{false, true} {
			c.flow.Shared = shared
			flow := must(to.qp.CreateFlow(c.flow))
			from.send(frames...)
			var want [][]byte
			for _, i := range c.want {
				want = append(want, frames[i])
			}
			to.expect(want...)
			check(flow.Close())
			if err := flow.Close(); !errors.Is(err, verbs.ErrClosed) {
				t.Fatalf("a second Close gives %v", err)
			}
		}
	}
}

func TestPriorityAndSharing(t *testing.T) {
	from, dev := newStation(t, open(t, "left")), open(t, "right")
	last := newStation(t, dev, verbs.FlowConfig{Priority: 3})
	first := newStation(t, dev, verbs.FlowConfig{Shared: true}, verbs.FlowConfig{Shared: true, EtherType: localType})
	middle := newStation(t, dev, verbs.FlowConfig{Priority: 2, DstMAC: macA[:]})
	a, b := plain(macA, macB, "a"), plain(macB, macA, "b")
	from.send(a, b)
	first.expect(a, b)
	middle.expect(a)
	last.expect(b)
	check(middle.qp.Close())
	from.send(a)
	last.expect(a)
}

func TestTimestamps(t *testing.T) {
	from, to := newStation(t, open(t, "left")), newStation(t, open(t, "right"), verbs.FlowConfig{})
	before := to.dev.Clock()
	from.send(plain(macA, macB, "now"))
	if _, wc := to.next(); wc.Timestamp < before || wc.Timestamp > to.dev.Clock() {
		t.Errorf("the stamp is %v, want one from %v to %v", wc.Timestamp, before, to.dev.Clock())
	}
}

func TestBadFramesAndFlows(t *testing.T) {
	from, to := newStation(t, open(t, "left")), newStation(t, open(t, "right"), verbs.FlowConfig{EtherType: localType})
	for _, size := range []int{0, 13, 1519} {
		if _, err := from.qp.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{from.mr.SGE(0, size)}}); !errors.Is(err, verbs.ErrInvalid) {
			t.Errorf("a frame of %d bytes gives %v", size, err)
		}
	}
	if _, err := from.qp.PostSend(verbs.SendWR{Op: verbs.OpSendImm, Inline: make([]byte, 60)}); !errors.Is(err, verbs.ErrInvalid) {
		t.Errorf("immediate data gives %v", err)
	}
	for _, flow := range []verbs.FlowConfig{
		{DstMAC: net.HardwareAddr{1}}, {VLAN: 4095}, {Protocol: 17}, {EtherType: 0x800, DstPort: 1},
		{DstIP: netip.MustParsePrefix("10.0.0.0/8"), SrcIP: netip.MustParsePrefix("fd00::/8")},
	} {
		if _, err := to.qp.CreateFlow(flow); !errors.Is(err, verbs.ErrInvalid) {
			t.Errorf("%+v gives %v", flow, err)
		}
	}
	var err error
	for i := 0; i < 1000 && err == nil; i++ {
		host := netip.PrefixFrom(netip.AddrFrom16([16]byte{0xfd, 15: byte(i)}), 127)
		_, err = to.qp.CreateFlow(verbs.FlowConfig{DstMAC: macA[:], SrcMAC: macB[:], VLAN: 1, DstIP: host, SrcIP: host, Protocol: 6, DstPort: 1})
	}
	if !errors.Is(err, verbs.ErrLimit) {
		t.Errorf("flows without end give %v", err)
	}

	check(to.qp.ToReset())
	check(to.qp.Connect(verbs.Endpoint{}))
	must(to.qp.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{to.mr.SGE(0, 20)}}))
	from.send(plain(macA, macB, "this is too long"))
	eventually(t, "the drop", func() bool { return to.qp.Counters()["drop_too_long"] == 1 })
	from.send(plain(macA, macB, "fits"))
	to.expect(plain(macA, macB, "fits"))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func TestSendsEndWithoutALink(t *testing.T) {
	from, to := newStation(t, open(t, "left")), newStation(t, open(t, "right"), verbs.FlowConfig{DstMAC: macA[:]})
	for _, netif := range []string{"right", "left"} {
		netns.IP("link set " + netif + " down")
		for range 2000 {
			from.send(plain(macB, macA, "lost"))
		}
		netns.IP("link set " + netif + " up")
		eventually(t, "a frame after the link is back", func() bool {
			from.send(plain(macA, macB, "back"))
			return must(to.cq.Poll(make([]verbs.WC, slots))) > 0
		})
	}
	if from.dev.Counters()["drop_send_failed"] == 0 {
		t.Error("no loss was counted")
	}
}

const envChild = "WEFT_TEST_RAW_CHILD"

// beChild takes every frame of an interface, says how, and waits to be killed.
func beChild() {
	netif := os.Getenv(envChild)
	if netif == "" {
		return
	}
	dev := must(verbs.Open("roce_" + netif))
	qp, err := must(dev.AllocPD()).CreateQP(verbs.QPConfig{Type: verbs.Raw, SendCQ: must(dev.CreateCQ(verbs.CQConfig{}))})
	if err != nil {
		fmt.Println(err)
		os.Exit(0)
	}
	check(qp.Connect(verbs.Endpoint{}))
	must(qp.CreateFlow(verbs.FlowConfig{}))
	must(qp.CreateFlow(verbs.FlowConfig{DstMAC: macA[:]}))
	fmt.Println(qp.Path())
	time.Sleep(time.Minute)
	os.Exit(1)
}

func startChild(t *testing.T) (*exec.Cmd, verbs.Path) {
	child := netns.Self(envChild + "=right")
	out := must(child.StdoutPipe())
	check(child.Start())
	t.Cleanup(func() { child.Process.Kill(); child.Wait() })
	var path verbs.Path
	must(fmt.Fscanln(out, &path))
	return child, path
}

func TestNothingStaysAfterKill(t *testing.T) {
	cable()
	state := func() string { return string(must(exec.Command("ip", "-details", "link", "show", "right").Output())) }
	clean := func() bool { return !strings.Contains(state(), "xdp") && strings.Contains(state(), "promiscuity 0") }
	for range 3 { // the next takes the queues at once
		child, path := startChild(t)
		if path != wantPath || clean() {
			t.Fatalf("the path is %s, and the link is %s", path, state())
		}
		check(child.Process.Kill())
		child.Wait()
		eventually(t, "a clean link", clean)
	}
	startChild(t)
	if _, path := startChild(t); path != verbs.PathPacket {
		t.Errorf("a second process takes the path %s", path)
	}
}

func TestErrorNamesTheCapabilities(t *testing.T) {
	cable()
	child := netns.AsUser(netns.Self(envChild+"=right"), netns.Nobody)
	if out := string(must(child.Output())); !strings.Contains(out, "CAP_NET_RAW") || !strings.Contains(out, "CAP_BPF") {
		t.Errorf("the error is %q", out)
	}
}
