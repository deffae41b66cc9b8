package perftest

import "github.com/weft/weft/internal/tools/perf/spec"

// A step is one move in the part of the exchange that follows set-up.
type step uint8

const (
	stepBarrier step = iota
	stepMeasure
	stepReports // The ends trade the last measurement's reports.
	stepShow    // The end prints the last measurement.
	stepFarewell
)

// script returns the steps that perftest takes for each size, and after the last.
func (x *Exchange) script() (each, last []step) {
	o := x.opts
	last = []step{stepBarrier}
	if !o.CM {
		last = append(last, stepFarewell)
	}
	switch {
	case o.Test.Is(spec.Write, spec.Latency):
		return []step{stepMeasure, stepShow}, nil
	case o.Test.Verb == spec.Send:
		each = []step{stepBarrier, stepMeasure}
		if o.Bidirectional && o.Duration == 0 {
			each = append(each, stepReports)
		}
		each = append(each, stepShow)
		if o.Test.Kind == spec.Bandwidth && o.AllSizes {
			each = append(each, stepBarrier)
		}
		return each, last
	case o.Bidirectional && o.AllSizes:
		return []step{stepBarrier, stepMeasure, stepBarrier, stepReports, stepShow}, last
	case o.Bidirectional:
		return []step{stepBarrier, stepMeasure, stepReports, stepShow}, last
	}

	// The test is one-sided. A perftest client tells its server nothing until the
	// end, and then only of the last size.
	uninformed := x.role == spec.Server && !x.Weft
	if !uninformed {
		each = []step{stepMeasure, stepShow}
	}
	switch {
	case o.Test.Kind == spec.Latency:
		return each, last
	case uninformed:
		return each, append([]step{stepBarrier, stepReports, stepShow}, last...)
	}
	return each, append([]step{stepBarrier, stepReports}, last...)
}

// Play follows the script. It gives show the peer's report, if one was traded.
func (x *Exchange) Play(sizes []int, measure func(size int) (Report, error), show func(theirs *Report) error) error {
	var own Report
	take := func(steps []step, size int) (err error) {
		var theirs *Report
		for _, s := range steps {
			switch s {
			case stepBarrier:
				err = x.barrier()
			case stepMeasure:
				own, err = measure(size)
			case stepReports:
				theirs, err = x.swapReports(own)
			case stepShow:
				err = show(theirs)
			case stepFarewell:
				x.farewell()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	each, last := x.script()
	for _, size := range sizes {
		if err := take(each, size); err != nil {
			return err
		}
	}
	return take(last, 0)
}

// farewell cannot fail, as the peer is free to have gone. It reads the peer's own
// because closing a socket with unread data resets the connection.
func (x *Exchange) farewell() {
	x.Timeout = FarewellTimeout
	if x.write([]byte(farewell)) == nil {
		_, _ = x.read(len(farewell))
	}
}
