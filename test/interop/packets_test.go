//go:build interop && linux

package interop

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// trafficClass is DSCP 26, which fabrics commonly make lossless.
const trafficClass = 26 << 2

// TestPackets has Weft send every kind of packet, and has tshark judge them.
func TestPackets(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family) {
		dir, err := os.MkdirTemp(workDir, "pcap")
		if err == nil {
			err = os.Chmod(dir, 0o777)
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv("WEFT_PCAP", dir+"/weft-%p.pcap")
		link := capture(t, "lab0", "udp port 4791", ipv4.guest, func() {
			bothWays(t, f, func(_ *testing.T, e ends) { e.sendEveryOpcode(f) })
			m := meeting{family: f, count: 2, size: 100, trafficClass: trafficClass}
			t.Run("rping-client", m.rping)
			t.Run("udaddy-client", m.udaddy)
			m.weftServes = true
			t.Run("ucmatose-server", m.ucmatose)
			t.Run("udaddy-server", m.udaddy)
		})
		if err := os.WriteFile(dir+"/link.pcap", link, 0o644); err != nil {
			t.Fatal(err)
		}
		own, _ := filepath.Glob(dir + "/weft-*.pcap")
		onHost(t, append([]string{"mergecap", "-a", "-w", dir + "/own.pcap"}, own...)...).succeeds(t)
		t.Run("link", func(t *testing.T) { judge(t, dir+"/link.pcap", f) })
		t.Run("WEFT_PCAP", func(t *testing.T) { judge(t, dir+"/own.pcap", f) })
	})
}

func (e ends) sendEveryOpcode(f family) {
	via := path{mtu: 1024, trafficClass: trafficClass}
	for service, ops := range map[string][]operation{"RC": rcOps, "UC": ucOps} {
		via.service = service
		e.connect(via)
		for _, size := range []int{0, 101, 3 * via.mtu} {
			e.move(via, size, ops...)
		}
	}
	via.service = "UD"
	e.connect(via)
	e.move(via, 101, udOps...)
	e.joinGroup(f, via)
	e.move(via, 101, udOps...)
	e.responder.ask("detach", f.group)

	via.service, via.rnrRetries = "RC", 1
	e.connect(via)
	e.atomics(1)
	e.post(request{id: 1, op: send, local: span{0, 8}})
	e.requester.completes(1, "rnr", "a send that no receive ever meets")
	e.connect(via)
	e.responder.rkey ^= 1
	e.post(request{id: 1, op: write, local: span{0, 8}})
	e.requester.completes(1, "remote-access", "a write with a bad key")
}

// capture returns a pcap of what crosses a link, which leads to far, while traffic runs. The lab has
// offloads off, so these are whole frames with their real checksums.
func capture(t *testing.T, link, filter string, far netip.Addr, traffic func()) []byte {
	tcpdump := onHost(t, "tcpdump", "-i", link, "-B", "32768", "-s", "9100", "--immediate-mode", "-U", "-w", "-", filter+" or icmp")
	tcpdump.await(t, &tcpdump.stderr, "listening on")
	traffic()
	// Once a ping is in the capture, so is all that came before it.
	const mark = "end of capture"
	onHost(t, "ping", "-c", "1", "-W", "30", "-p", fmt.Sprintf("%x", mark), far.String()).succeeds(t)
	tcpdump.await(t, &tcpdump.stdout, mark)
	tcpdump.stop()
	return []byte(tcpdump.stdout.String())
}

// onTraceroutesPort is tshark's remark on a source port that the kernel has happened to draw.
var onTraceroutesPort = regexp.MustCompile(`^Possible traceroute: hop #\d+, attempt #\d+$`)

// judge checks the packets in the file that Weft sent.
func judge(t *testing.T, file string, f family) {
	ip, dscp := "ip", "ip.dsfield.dscp"
	if f.weft.Is6() {
		ip, dscp = "ipv6", "ipv6.tclass.dscp"
	}
	// Unless it is told not to, tshark takes short sends for broken RPC.
	command := []string{
		"tshark", "-n", "-r", file, "--disable-protocol", "rpcordma", "-o", "ip.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE",
		"-Y", fmt.Sprintf("%s.src == %v && udp && !icmp", ip, f.weft), "-T", "fields",
	}
	for _, field := range []string{"infiniband.bth.opcode", "infiniband.mad.attributeid", dscp, "_ws.malformed", "_ws.expert.message", "frame.number"} {
		command = append(command, "-e", field)
	}
	var opcodes, attributes []string
	for line := range strings.Lines(onHost(t, command...).succeeds(t)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		if len(fields) != 6 {
			t.Fatalf("tshark does not take this for RoCE: %q", line)
		}
		opcode, attribute, class, complaint, frame := fields[0], fields[1], fields[2], fields[3]+fields[4], fields[5]
		if complaint != "" && !onTraceroutesPort.MatchString(complaint) {
			t.Errorf("frame %s, opcode %s: %s", frame, opcode, complaint)
		}
		if attribute == "" && class != fmt.Sprint(trafficClass>>2) {
			t.Errorf("frame %s, opcode %s: the DSCP is %s, want %d", frame, opcode, class, trafficClass>>2)
		}
		opcodes, attributes = append(opcodes, opcode), append(attributes, attribute)
	}

	for service, bounds := range map[string][2]int{"RC": {0x00, 0x14}, "UC": {0x20, 0x2b}, "UD": {0x64, 0x65}} {
		for opcode := bounds[0]; opcode <= bounds[1]; opcode++ {
			if !slices.Contains(opcodes, fmt.Sprint(opcode)) {
				t.Errorf("there is no packet of the %s opcode %#x", service, opcode)
			}
		}
	}
	for name, id := range map[string]int{"REQ": 0x10, "REP": 0x13, "RTU": 0x14, "DREQ": 0x15, "SIDR_REQ": 0x17, "SIDR_REP": 0x18} {
		if !slices.Contains(attributes, fmt.Sprintf("0x%04x", id)) {
			t.Errorf("there is no %s", name)
		}
	}
}
