// Package datagram is weft perf's tests of raw packets and UDP. They have no QP to connect, and no
// perftest to agree with. A round (volley.go) sends payloads that both ends know (deck.go) on a
// carrier: a raw packet QP, rawnet, or a socket of the kernel's.
package datagram

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// End is the server or the client of a raw or UDP test.
type End struct {
	*harness.End
	carrier carrier
}

// Open opens the end's carrier. The kernel's socket waits for the exchange, whose address it takes.
// The caller closes the end, even after a failure.
func (e *End) Open() (err error) {
	e.Converse, e.MTU = e.converse, 1024 // The hello trades an MTU, which these tests do not use.
	if e.Opts.Kernel {
		return nil
	}
	if err := e.OpenDevice(); err != nil {
		return err
	}
	info := e.Info
	if err := e.Opts.CheckPort(info); err != nil {
		return err
	}
	switch port := info.Ports[e.Opts.DevicePort-1]; {
	case !info.Features.Has(verbs.FeatureRaw) || port.LinkMTU == 0:
		err = fmt.Errorf("%s has no raw packets: choose the roce_ device of an Ethernet interface with -d, or use --local", info.Name)
	case e.Opts.Test.Verb == spec.Raw:
		e.carrier, err = openFrames(e.Dev, port, e.Opts)
	default:
		e.carrier, err = openRawnet(e.Dev, e.Opts)
	}
	return err
}

// Close frees the carrier and the device.
func (e *End) Close() {
	if e.carrier != nil {
		e.carrier.close()
	}
	e.End.Close()
}

// converse runs a raw or UDP test, after the hello.
func (e *End) converse(ctx context.Context) error {
	peer, sizes, err := e.connectCarrier()
	if err != nil {
		return err
	}
	e.Exchange.Timeout = e.Patience(sizes[len(sizes)-1])
	// One round trip shows that there is a way, and has each end look up its neighbour.
	_, err = e.play(ctx, spec.Latency, spec.Plan{Size: min(sizes[0], e.Opts.LeastSize()), Messages: 1})
	if errors.Is(err, errLost) {
		return fmt.Errorf("%v does not answer, though TCP reaches its host: %s", peer, cureForSilence(e.Opts))
	}
	if err != nil {
		return err
	}
	if err := e.Out.Begin(e.settings(), report.Addresses(e.carrier.station().String(), peer.String())); err != nil {
		return err
	}
	for _, size := range sizes {
		res, err := e.Measure(size, spec.Count(e.WarmUp), func(p spec.Plan) (report.Result, error) { return e.play(ctx, e.Opts.Test.Kind, p) })
		if err != nil {
			return err
		}
		if err := e.Out.Show(res); err != nil {
			return err
		}
	}
	return e.Out.Finish(e.Info.Name, e.carrier.path())
}

func (e *End) connectCarrier() (peer station, sizes []int, err error) {
	if e.Opts.Kernel {
		if err := e.openSocket(); err != nil {
			return peer, nil, err
		}
	}
	own := e.carrier.station()
	peer, err = perftest.Trade(e.Exchange, own.message(), parseStation)
	if err == nil {
		sizes, err = e.Opts.Sizes(min(own.full, peer.full))
	}
	if err != nil {
		return peer, nil, err
	}
	return peer, sizes, e.carrier.connect(peer, sizes[len(sizes)-1])
}

func cureForSilence(o *spec.Options) string {
	switch {
	case o.Kernel:
		return "let UDP through the firewalls"
	case o.Test.Verb == spec.Raw:
		return "choose devices on one Ethernet with -d"
	}
	return "check -d, --address and --gateway at both ends"
}

func (e *End) settings() (s report.Settings) {
	o := e.Opts
	s.Add(true, "Device", e.Info.Name)
	s.Add(true, "Path", string(e.carrier.path()))
	s.Add(o.Test.Kind == spec.Bandwidth, "Post List", fmt.Sprint(o.Batch()))
	s.Add(o.Test.Verb == spec.Raw, "TX depth", fmt.Sprint(o.TxDepth))
	s.Add(o.Test.Verb == spec.Raw, "RX depth", fmt.Sprint(o.RxDepth))
	s.Add(true, "Data check", "every byte")
	return s
}

// play runs a round.
func (e *End) play(ctx context.Context, kind spec.Kind, p spec.Plan) (res report.Result, err error) {
	o, length := e.Opts, p.Size
	if o.Test.Verb == spec.Raw {
		length -= spec.FrameHeader
	}
	e.Rounds++
	v := &volley{Plan: p, carrier: e.carrier, x: e.Exchange, deck: newDeck(e.Rounds, length, o.Batch()), batch: spec.Count(o.Batch())}
	e.Meter.Follow(func() spec.Count { return spec.Count(v.done.Load()) })
	res.Size = p.Size
	if kind == spec.Latency && e.Role == spec.Client {
		v.samples = new(report.Histogram)
	}
	if _, err := e.Exchange.SwapCounts(perftest.StageReady, p.Messages); err != nil {
		return res, err
	}
	switch {
	case e.Role == spec.Server && kind == spec.Bandwidth:
		res.Flows[spec.Client], err = v.serve(ctx, v.sink)
	case e.Role == spec.Server:
		res.Flows[spec.Client], err = v.serve(ctx, v.echo)
	case kind == spec.Bandwidth:
		res.Flows[spec.Client], err = v.lead(ctx, v.stream, harness.StallTimeout)
	default:
		res.Flows[spec.Client], err = v.lead(ctx, v.ping, e.LossTimeout)
		res.Describe(o, v.samples)
	}
	return res, err
}
