//go:build interop && linux

package kernel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/weft/weft/internal/tools/perf"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

const messages = 12

// wantResult checks the JSON document that ends a client's output.
func wantResult(t *testing.T, output, device string, path verbs.Path, iterations int) {
	t.Helper()
	var doc struct {
		Device  string
		Path    verbs.Path
		Results []struct{ Iterations int }
	}
	_, text, _ := strings.Cut(output, "{")
	if err := json.Unmarshal([]byte("{"+text), &doc); err != nil || doc.Device != device || doc.Path != path ||
		len(doc.Results) == 0 || doc.Results[0].Iterations != iterations {
		t.Fatalf("want %d messages on %s by the path %s, and got %s", iterations, device, path, output)
	}
}

// portNotice takes a server's notices, and passes on its port.
type portNotice chan uint16

func (p portNotice) Write(line []byte) (int, error) {
	if addr, ok := strings.CutPrefix(string(line), "Waiting for a client on "); ok {
		p <- netip.MustParseAddrPort(strings.TrimSpace(addr)).Port()
	}
	return len(line), nil
}

// measure runs both ends in this process, since the guest is slow to start one.
func (l link) measure(test spec.Test, change func(*spec.Options)) {
	o := spec.DefaultOptions(test)
	o.Port, o.SourceIP, o.Iterations, o.RxDepth, o.Verify, o.JSON = 0, netip.MustParseAddr(l.host), messages, 2*messages, true, true
	if test.Verb != spec.Atomic {
		o.Size = 5000
	}
	if change(&o); !o.CM { // with it the route must choose
		o.Device = l.device
	}
	port, served := make(portNotice, 1), make(chan error, 1)
	go func(o spec.Options) { served <- perf.Run(l.ctx, o, report.Output{Results: io.Discard, Notices: port}) }(o)
	select {
	case p := <-port:
		o.Host, o.Port = l.host, int(p)
	case err := <-served:
		l.Fatal(err)
	}
	var output bytes.Buffer
	if err := perf.Run(l.ctx, o, report.Output{Results: &output, Notices: &output}); err != nil {
		l.Fatalf("the client: %v; the server: %v", err, <-served)
	}
	check(<-served)
	if strings.Contains(output.String(), "were lost") {
		l.Fatal(output.String())
	}
	wantResult(l.T, output.String(), l.device, verbs.PathKernel, o.Iterations*o.QPs)
}

func TestPerf(t *testing.T) {
	inside(t, func(t *testing.T) {
		run := func(test spec.Test, flags string, change func(*spec.Options), links ...link) {
			on(t, fmt.Sprint(test, flags), func(l link) { l.measure(test, change) }, links...)
		}
		for _, test := range spec.Tests() {
			run(test, "", func(*spec.Options) {}, rxe)
			run(test, " -R", func(o *spec.Options) { o.CM = true }, rxe)
			if test.Verb != spec.Atomic {
				run(test, " -R", func(o *spec.Options) { o.CM = true }, siw)
			}
		}
		sendBW, sendLat := spec.Test{Verb: spec.Send, Kind: spec.Bandwidth}, spec.Test{Verb: spec.Send, Kind: spec.Latency}
		run(sendBW, " -c UC", func(o *spec.Options) { o.Connection = verbs.UC }, rxe)
		run(sendBW, " -c UD", func(o *spec.Options) { o.Connection, o.Size = verbs.UD, 1000 }, rxe)
		run(sendLat, " -c UD -R -e", func(o *spec.Options) { o.Connection, o.Size, o.CM, o.Events = verbs.UD, 1000, true, true }, rxe6)
		run(sendLat, " -g", func(o *spec.Options) { o.Connection, o.Size, o.Multicast = verbs.UD, 1000, true }, rxe)
		// Far more messages than receives, where one too many would end the connection.
		run(sendBW, " -R -b -q 2 -r 4", func(o *spec.Options) {
			o.CM, o.Bidirectional, o.QPs, o.RxDepth, o.Iterations, o.Size, o.Verify = true, true, 2, 4, 40, 8, false
		}, siw)

		for text, change := range map[string]func(*spec.Options){
			"give both ends -R": func(o *spec.Options) { o.CM = false },
			"has no atomics":    func(o *spec.Options) { o.Test.Verb = spec.Atomic },
			"has no UD":         func(o *spec.Options) { o.Connection = verbs.UD },
			"has no such port":  func(o *spec.Options) { o.DevicePort = 2 },
		} {
			o := spec.DefaultOptions(sendBW)
			o.Device, o.Host, o.CM = siw.device, siw.host, true
			change(&o)
			if err := perf.Run(within(t), o, report.Output{Results: io.Discard, Notices: io.Discard}); err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("got %v, want an error with %q", err, text)
			}
		}
	})
}
