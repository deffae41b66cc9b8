//go:build tools

package main

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

func TestTsharkDecodesTheFrames(t *testing.T) {
	file := filepath.Join(t.TempDir(), "radio.pcap")
	synctest.Test(t, func(t *testing.T) {
		check(run(t.Context(), options{sensors: 2, readings: 1, pcap: file}, io.Discard))
	})
	args := []string{"-n", "-r", file, "-T", "fields", "-E", "separator=,"}
	for _, field := range strings.Fields("seq_no frame_type fcs_ok ack_request dst_pan dst16 src16") {
		args = append(args, "-e", "wpan."+field)
	}
	out, err := exec.Command("tshark", append(args, "-e", "data.data", "-e", "_ws.expert")...).Output()
	if err != nil {
		t.Fatal("tshark: ", err)
	}
	lines := strings.Fields(string(out))
	if len(lines) != 4 {
		t.Fatalf("tshark printed\n%s", out)
	}
	for i := range 2 {
		seq, _, _ := strings.Cut(lines[2*i], ",")
		want := fmt.Sprintf("%s,0x0001,1,1,0x1234,0x0000,0x%04x,%x, %[1]s,0x0002,1,0,,,,,", seq, i+1, "#0")
		// Versions of tshark differ in how they print a truth.
		if got := strings.NewReplacer("True", "1", "False", "0").Replace(lines[2*i] + " " + lines[2*i+1]); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
