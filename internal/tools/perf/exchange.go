package perf

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/weft/weft/verbs"
)

const (
	helloTimeout    = 10 * time.Second
	setUpTimeout    = time.Minute // the peer may have gigabytes to register
	farewellTimeout = time.Second

	pageSize      = 4096
	cacheLineSize = 64
	maxCycle      = 1 << 20
)

// exchange is one end of perftest's conversation. The transcripts in testdata
// are its specification.
type exchange struct {
	link *link
	opts *Options
	role role

	// From hello.
	version version
	weft    bool // the peer has the extension
	mtu     verbs.MTU
	// cycle is the larger of the ends' page sizes. perftest spreads small messages
	// over that much of its peer's memory.
	cycle int

	own []key
}

// swap trades messages of one size. The client speaks first.
func (x *exchange) swap(msg []byte) ([]byte, error) {
	if x.role == client {
		if err := x.link.write(msg); err != nil {
			return nil, err
		}
		return x.link.read(len(msg))
	}
	theirs, err := x.link.read(len(msg))
	if err != nil {
		return nil, err
	}
	return theirs, x.link.write(msg)
}

// hello trades versions, page and cache line sizes, and MTUs.
func (x *exchange) hello(mtu verbs.MTU) error {
	msg, err := x.swap(versionMessage())
	if err != nil {
		return err
	}
	x.version, x.weft, err = parseVersion(msg)
	if err != nil {
		return err
	}
	if err := x.agree(); err != nil {
		return err
	}
	if msg, err = x.swap(binary.BigEndian.AppendUint32(nil, pageSize)); err != nil {
		return err
	}
	page := binary.BigEndian.Uint32(msg)
	if page > maxCycle {
		return outOfStep("a page size", msg)
	}
	x.cycle = max(pageSize, int(page))
	if _, err = x.swap(binary.BigEndian.AppendUint32(nil, cacheLineSize)); err != nil {
		return err
	}
	if msg, err = x.swap(mtuMessage(mtu)); err != nil {
		return err
	}
	theirs, err := parseMTU(msg)
	if err != nil {
		return err
	}
	x.mtu = min(mtu, theirs)
	x.link.timeout = setUpTimeout
	if x.version == negotiatingVersion {
		return x.negotiate()
	}
	return nil
}

func (x *exchange) agree() error {
	if !x.weft {
		return x.opts.checkAgainstPerftest(x.role)
	}
	terms := x.opts.terms()
	msg, err := x.swap(termsMessage(terms))
	if err != nil {
		return err
	}
	return compareTerms(terms, msg, x.role.other())
}

// setUp trades keys, and has connect bring the QPs up. By the first measurement the
// peer's are up too.
func (x *exchange) setUp(own []key, connect func(theirs []key) error) error {
	x.own = own
	theirs, err := x.swapKeys(own)
	if err != nil {
		return err
	}
	if err := connect(theirs); err != nil {
		return err
	}
	// All the keys cross again, and the first once or twice more. The order varies
	// between perftest's programs.
	again := slices.Concat(own, own[:1])
	if x.opts.Test.Verb == Send {
		again = slices.Concat(own[:1], own)
	} else if x.opts.Test.Kind == Latency {
		again = append(again, own[0])
	}
	_, err = x.swapKeys(again)
	return err
}

func (x *exchange) swapKeys(own []key) ([]key, error) {
	format, parse := key.message, parseKey
	if x.opts.CM {
		f := x.version.cmKeyFormat()
		format, parse = f.message, f.parse
	}
	theirs := make([]key, len(own))
	for i, k := range own {
		msg, err := x.swap(format(k))
		if err != nil {
			return nil, err
		}
		if theirs[i], err = parse(msg); err != nil {
			return nil, err
		}
	}
	return theirs, nil
}

func (x *exchange) barrier() error {
	_, err := x.swapKeys(x.own[:1])
	return err
}

// earlyBarrier is a barrier before there are keys. perftest may leave them uninitialised.
func (x *exchange) earlyBarrier() error {
	_, err := x.swap(make([]byte, x.version.cmKeyFormat()))
	return err
}

func (x *exchange) swapReports(own report) (*report, error) {
	var theirs [5 * reportFieldSize]byte
	msg := own.message()
	for at := 0; at < len(msg); at += reportFieldSize {
		field, err := x.swap(msg[at : at+reportFieldSize])
		if err != nil {
			return nil, err
		}
		copy(theirs[at:], field)
	}
	r := parseReport(theirs)
	return &r, nil
}
