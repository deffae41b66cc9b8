package perf

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

const maxThreads = 256

// checkTail finds what is wrong with the flags that perftest lacks.
func (o *Options) checkTail() error {
	if err := cmp.Or(inRange("--threads", o.Threads, 1, maxThreads), inRange("--rate", o.Rate, 0, 1e9)); err != nil {
		return err
	}
	switch test := o.Test; {
	case o.Threads > 1 && o.QPs > 1:
		return errors.New("--threads gives each thread one QP: drop -q")
	case o.Threads > 1 && o.Multicast:
		return errors.New("-g has one QP at each end: drop --threads")
	case test.Kind == Bandwidth && (o.timesEach() || o.Histogram):
		return fmt.Errorf("%v times no single request: --rate, --timestamps and --histogram are for latency tests", test)
	case test.Verb == Write && o.Timestamps:
		return fmt.Errorf("%v ends on a write, which gives its target no completion: drop --timestamps", test)
	case o.Rate > 0 && o.Verify:
		return errors.New("--verify stops between bursts, which would break the pace of --rate: give one")
	}
	return nil
}

// checkAgainstPerftest finds what the end in that role cannot do with a stock peer.
func (o *Options) checkAgainstPerftest(r role) error {
	var why, flag string
	switch {
	case o.Test.Datagrams():
		return fmt.Errorf("the %v is perftest, which has no %v: run weft perf there", r.other(), o.Test)
	case o.Verify:
		why, flag = "whose data cannot be checked", "--verify"
	case o.Multicast:
		why, flag = "which chooses its groups otherwise", "-g"
	case o.Threads > 1:
		why, flag = "which has one thread", "--threads"
	case o.Rate > 0 && (r == server || o.Test.Verb == Write):
		why, flag = "which sets the pace in that role", "--rate"
	case o.Timestamps && r == server:
		why, flag = "and only a client reads timestamps", "--timestamps"
	default:
		return nil
	}
	return fmt.Errorf("the %v is perftest, %s: drop %s, or run weft perf there", r.other(), why, flag)
}

func (o *Options) allQPs() int { return o.QPs * o.Threads }

// timesEach reports whether a sample runs from a request to its answer, and not from one
// post to the next.
func (o *Options) timesEach() bool { return o.Rate > 0 || o.Timestamps }

// samples reports whether the end in that role has latencies to show.
func (o *Options) samples(r role) bool {
	return o.Test.Kind == Latency && (r == client || o.posts(r) && !o.timesEach() && !o.Test.Datagrams())
}

// period is the time between one thread's requests under --rate, in nanoseconds.
func (o *Options) period() nanoseconds {
	if o.Rate == 0 {
		return 0
	}
	return nanoseconds(o.Threads) * nanoseconds(time.Second) / nanoseconds(o.Rate)
}

// legs is the number of trips that a sample spans.
func (o *Options) legs() nanoseconds {
	if o.Test.pingPong() {
		return 2
	}
	return 1
}
