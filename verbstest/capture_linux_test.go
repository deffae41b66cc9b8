//go:build tools

package verbstest_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
	"github.com/weft/weft/verbstest"
)

func TestIWARPCapturesDecode(t *testing.T) {
	t.Run("of a fabric", func(t *testing.T) {
		t.Parallel()
		config := iwarp(verbstest.Faults{Loss: 0.5})
		config.IPv6, config.Pcap = true, filepath.Join(t.TempDir(), "fabric.pcap")
		p := verbstest.NewPair(t, config)
		roundTrip(t, p, 1)
		roundTrip(t, p, 300_001)
		check(p.Fabric.Close())
		decodes(t, config.Pcap)
	})
	t.Run("of a device", func(t *testing.T) {
		t.Parallel()
		file := filepath.Join(t.TempDir(), "device.pcap")
		server, client := must(verbs.Open("iwarp_lo")), must(verbs.Open("iwarp_lo", verbs.WithPcap(file)))
		defer server.Close()
		l := must(cm.Listen(patience(t), "127.0.0.1:0", cm.WithDevice(server)))
		accepted := make(chan *cm.Conn)
		go func() { accepted <- must(l.Accept(t.Context())) }()
		end := func(c *cm.Conn) *verbstest.End {
			return &verbstest.End{QP: c.QP(), RecvCQ: c.RecvCQ(), MR: must(c.PD().RegMR(make([]byte, 1<<20), verbs.AccessAll))}
		}
		p := &verbstest.Pair{A: end(must(cm.Dial(patience(t), l.Addr().String(), cm.WithDevice(client)))), B: end(<-accepted)}
		roundTrip(t, p, 1)
		roundTrip(t, p, 300_001)
		check(client.Close())
		decodes(t, file)
	})
}

// decodes has tshark judge the capture of two round trips.
func decodes(t *testing.T, file string) {
	out, err := exec.CommandContext(patience(t), "tshark", "-n", "-r", file, "--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct",
		"-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE", "-o", "tcp.try_heuristic_first:TRUE", "-T", "fields", "-e", "tcp.len",
		"-e", "iwarp_mpa.rev", "-e", "iwarp_rdma.opcode", "-e", "iwarp_ddp.last_flag", "-e", "_ws.expert.severity", "-e", "_ws.expert.message").Output()
	if err != nil {
		t.Fatalf("tshark, which this test needs: %v", err)
	}
	var messages []string
	for line := range strings.Lines(string(out)) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		size, revision, opcode, last, severity := f[0], f[1], f[2], f[3], f[4]
		const errorLevel = "8388608"
		if strings.Contains(severity, errorLevel) || strings.Contains(line, "segment") || size != "0" && revision+opcode == "" {
			t.Fatalf("tshark objects: %q", line)
		}
		if last == "1" || last == "True" {
			messages = append(messages, opcode[len(opcode)-1:])
		}
	}
	// A write says that the dialer is ready; then write, read, response and send.
	if want := strings.Split("001230123", ""); !slices.Equal(messages, want) {
		t.Errorf("tshark finds the opcodes %v, want %v", messages, want)
	}
}
