//go:build cgo && linux

package hw_test

import (
	"context"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// writerFunc is a function that takes what is written.
type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

// TestPerfOnInfiniBand goes as far as the table's head, since the mock moves no data. QPs
// and address handles get there only with the peer's LID.
func TestPerfOnInfiniBand(t *testing.T) {
	for _, connection := range []verbs.QPType{verbs.RC, verbs.UD} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		o := spec.DefaultOptions(spec.Test{Verb: spec.Send, Kind: spec.Latency})
		o.Device, o.Connection, o.RxDepth, o.Port, o.SourceIP = "mock0", connection, 2, 0, netip.MustParseAddr("127.0.0.1")
		if err := perf.Run(ctx, o, report.Output{}); err == nil || !strings.Contains(err.Error(), "port 1 of mock0 is down") {
			t.Fatalf("on the port that is down: %v", err)
		}
		o.DevicePort = 2

		var head string
		dialled := make(chan error, 1)
		dial := func(notice string) {
			client := o
			client.Host, client.Port = "127.0.0.1", int(netip.MustParseAddrPort(strings.Fields(notice)[5]).Port())
			go func() {
				dialled <- perf.Run(ctx, client, report.Output{Notices: io.Discard, Results: writerFunc(func(text string) {
					head += text
					cancel()
				})})
			}()
		}
		served := perf.Run(ctx, o, report.Output{Results: io.Discard, Notices: writerFunc(dial)})
		select {
		case err := <-dialled:
			if !strings.Contains(head, "remote address: LID 0x0016 GID fe80::2 ") {
				t.Errorf("%v: the server: %v; the client: %v\n%s", connection, served, err, head)
			}
		case <-time.After(time.Minute):
			t.Fatal(served)
		}
	}
}
