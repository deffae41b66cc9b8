package perf

import (
	"context"
	"errors"
	"fmt"
)

// converseInDatagrams runs a raw or UDP test, after the hello.
func (e *end) converseInDatagrams(ctx context.Context) error {
	peer, sizes, err := e.connectCarrier()
	if err != nil {
		return err
	}
	e.x.link.timeout = e.patience(sizes[len(sizes)-1])
	// One round trip shows that there is a way, and has each end look up its neighbour.
	_, err = e.playDatagrams(ctx, Latency, plan{size: min(sizes[0], e.opts.leastSize()), messages: 1}, nil)
	if errors.Is(err, errLost) {
		return fmt.Errorf("%v does not answer, though TCP reaches its host: %s", peer, e.opts.cureForSilence())
	}
	if err != nil {
		return err
	}
	if err := e.print(e.tableHead(e.datagramSettings(), fmt.Sprintf(addressLines, e.carrier.station(), peer))); err != nil {
		return err
	}
	for _, size := range sizes {
		res, err := e.measureDatagrams(ctx, size)
		if err != nil {
			return err
		}
		if err := e.show(res, nil); err != nil {
			return err
		}
	}
	return e.finish()
}

func (e *end) connectCarrier() (peer station, sizes []int, err error) {
	if e.opts.Kernel {
		if err := e.openSocket(); err != nil {
			return peer, nil, err
		}
	}
	own := e.carrier.station()
	msg, err := e.x.swap(own.message())
	if err == nil {
		peer, err = parseStation(msg)
	}
	if err == nil {
		sizes, err = e.opts.datagramSizes(min(own.full, peer.full))
	}
	if err != nil {
		return peer, nil, err
	}
	return peer, sizes, e.carrier.connect(peer, sizes[len(sizes)-1])
}

func (o *Options) cureForSilence() string {
	switch {
	case o.Kernel:
		return "let UDP through the firewalls"
	case o.Test.Verb == Raw:
		return "choose devices on one Ethernet with -d"
	}
	return "check -d, --address and --gateway at both ends"
}

func (e *end) datagramSettings() []term {
	o := e.opts
	list := []term{{"Device", e.device}, {"Path", string(e.path())}}
	if o.Test.Kind == Bandwidth {
		list = append(list, term{"Post List", fmt.Sprint(o.batch())})
	}
	if o.Test.Verb == Raw {
		list = append(list, term{"TX depth", fmt.Sprint(o.TxDepth)}, term{"RX depth", fmt.Sprint(o.RxDepth)})
	}
	return append(list, term{"Data check", "every byte"})
}

// measureDatagrams warms up, and then runs the test for one size.
func (e *end) measureDatagrams(ctx context.Context, size int) (result, error) {
	o := e.opts
	test := plan{size: size, messages: count(o.Iterations), span: o.Duration}
	if o.Duration > 0 {
		test.messages = endless
	}
	if _, err := e.playDatagrams(ctx, o.Test.Kind, plan{size: size, messages: min(test.messages, count(e.warmUp))}, nil); err != nil {
		return result{}, err
	}
	meter := e.startMeter(test)
	defer meter.stop()
	return e.playDatagrams(ctx, o.Test.Kind, test, meter)
}

// playDatagrams runs a round.
func (e *end) playDatagrams(ctx context.Context, kind Kind, p plan, meter *meter) (res result, err error) {
	o, length := e.opts, p.size
	if o.Test.Verb == Raw {
		length -= frameHeader
	}
	e.rounds++
	v := &volley{plan: p, carrier: e.carrier, link: e.x.link, deck: newDeck(e.rounds, length, o.batch()), batch: count(o.batch())}
	meter.follow(&v.done)
	res.size = p.size
	if kind == Latency && e.role == client {
		v.samples = new(histogram)
	}
	if _, err := e.x.swapCounts(stageReady, []count{p.messages}); err != nil {
		return res, err
	}
	switch {
	case e.role == server && kind == Bandwidth:
		res.flows[client], err = v.serve(ctx, v.sink)
	case e.role == server:
		res.flows[client], err = v.serve(ctx, v.echo)
	case kind == Bandwidth:
		res.flows[client], err = v.lead(ctx, v.stream, stallTimeout)
	default:
		res.flows[client], err = v.lead(ctx, v.ping, e.lossTimeout)
		if res.latencies = v.samples.summary(o.legs()); o.Histogram {
			res.bins = v.samples.bins(o.legs())
		}
	}
	return res, err
}
