//go:build interop && linux

package dropin

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// qpStats is a QP in a file of WEFT_STATS.
type qpStats struct {
	Type, Path string
	Counters   struct {
		Sent    uint64
		Packets uint64 `json:"packets_sent"`
	}
}

// qps reads the files of WEFT_STATS in dir.
func qps(t *testing.T, dir string) (list []qpStats) {
	t.Helper()
	files, err := filepath.Glob(dir + "/*.json")
	check(t, err)
	for _, file := range files {
		var stats struct{ Devices []struct{ QPs []qpStats } }
		text, err := os.ReadFile(file)
		check(t, err)
		check(t, json.Unmarshal(text, &stats))
		for _, device := range stats.Devices {
			list = append(list, device.QPs...)
		}
	}
	return list
}

// completed counts the successful requests on each path.
func completed(t *testing.T, dir string) map[string]uint64 {
	t.Helper()
	byPath := map[string]uint64{}
	for _, qp := range qps(t, dir) {
		if qp.Type == "UD" && qp.Counters.Packets > 0 { // each datagram has its own path
			qp.Path = "roce"
		}
		if qp.Counters.Sent > 0 {
			byPath[qp.Path] += qp.Counters.Sent
		}
	}
	return byPath
}

// packets counts what the QPs put on the wire.
func packets(t *testing.T, dir string) (sum uint64) {
	t.Helper()
	for _, qp := range qps(t, dir) {
		sum += qp.Counters.Packets
	}
	return sum
}
