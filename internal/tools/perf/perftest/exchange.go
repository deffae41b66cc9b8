// Package perftest speaks the protocol of Linux's ib_send_bw and its kin, in all their versions:
// the hello and the keys (exchange.go), and the barriers and reports around each size (script.go).
// Where both ends are Weft they add messages of their own (extension.go), which let them compare
// options, warm up, check data and count losses.
package perftest

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// These are the times that a peer has to answer, and the sizes that this end announces.
const (
	HelloTimeout    = 10 * time.Second
	SetUpTimeout    = time.Minute // The peer may have gigabytes to register.
	FarewellTimeout = time.Second

	PageSize      = 4096
	CacheLineSize = 64
)

// Exchange is one end of perftest's conversation. The transcripts in testdata
// are its specification.
type Exchange struct {
	*control
	opts *spec.Options
	role spec.Role

	// Hello sets these.
	Version version
	Weft    bool // The peer has the extension.
	MTU     verbs.MTU
	// Cycle is the larger of the ends' page sizes. perftest spreads small messages
	// over that much of its peer's memory.
	Cycle int

	own []Key
}

// NewExchange starts to read the channel, which Close closes. Reads give up when ctx ends.
func NewExchange(ctx context.Context, ch Channel, o *spec.Options, r spec.Role) *Exchange {
	c := &control{
		Ctx: ctx, Channel: ch, Timeout: HelloTimeout,
		chunks: make(chan []byte, 16), Gone: make(chan struct{}), closed: make(chan struct{}),
	}
	go c.pump()
	return &Exchange{control: c, opts: o, role: r}
}

// swap trades messages of one size. The client speaks first.
func (x *Exchange) swap(msg []byte) ([]byte, error) {
	if x.role == spec.Client {
		if err := x.write(msg); err != nil {
			return nil, err
		}
		return x.read(len(msg))
	}
	theirs, err := x.read(len(msg))
	if err != nil {
		return nil, err
	}
	return theirs, x.write(msg)
}

// Trade swaps messages, and parses the peer's.
func Trade[T any](x *Exchange, msg []byte, parse func([]byte) (T, error)) (theirs T, err error) {
	msg, err = x.swap(msg)
	if err != nil {
		return theirs, err
	}
	return parse(msg)
}

// Hello trades versions, page and cache line sizes, and MTUs.
func (x *Exchange) Hello(mtu verbs.MTU) error {
	msg, err := x.swap(versionMessage())
	if err != nil {
		return err
	}
	x.Version, x.Weft, err = parseVersion(msg)
	if err != nil {
		return err
	}
	if err := x.agree(); err != nil {
		return err
	}
	x.Cycle, err = Trade(x, binary.BigEndian.AppendUint32(nil, PageSize), parseCycle)
	if err != nil {
		return err
	}
	if _, err := x.swap(binary.BigEndian.AppendUint32(nil, CacheLineSize)); err != nil {
		return err
	}
	theirs, err := Trade(x, mtuMessage(mtu), parseMTU)
	if err != nil {
		return err
	}
	x.MTU = min(mtu, theirs)
	x.Timeout = SetUpTimeout
	if x.Version == negotiatingVersion {
		return x.negotiate()
	}
	return nil
}

func (x *Exchange) agree() error {
	if !x.Weft {
		return checkAgainstPerftest(x.opts, x.role)
	}
	terms := termsOf(x.opts)
	msg, err := x.swap(termsMessage(terms))
	if err != nil {
		return err
	}
	return compareTerms(terms, msg, x.role.Other())
}

// SetUp trades keys, and has connect bring the QPs up. By the first measurement the
// peer's are up too.
func (x *Exchange) SetUp(own []Key, connect func(theirs []Key) error) error {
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
	if x.opts.Test.Verb == spec.Send {
		again = slices.Concat(own[:1], own)
	} else if x.opts.Test.Kind == spec.Latency {
		again = append(again, own[0])
	}
	_, err = x.swapKeys(again)
	return err
}

func (x *Exchange) swapKeys(own []Key) ([]Key, error) {
	format, parse := Key.message, parseKey
	if x.opts.CM {
		f := x.Version.cmKeyFormat()
		format, parse = f.message, f.parse
	}
	theirs := make([]Key, len(own))
	for i, k := range own {
		var err error
		theirs[i], err = Trade(x, format(k), parse)
		if err != nil {
			return nil, err
		}
	}
	return theirs, nil
}

func (x *Exchange) barrier() error {
	_, err := x.swapKeys(x.own[:1])
	return err
}

// EarlyBarrier is a barrier before there are keys. perftest may leave them uninitialised.
func (x *Exchange) EarlyBarrier() error {
	_, err := x.swap(make([]byte, x.Version.cmKeyFormat()))
	return err
}

func (x *Exchange) swapReports(own Report) (*Report, error) {
	var theirs []byte
	for field := range slices.Chunk(own.message(), reportFieldSize) {
		msg, err := x.swap(field)
		if err != nil {
			return nil, err
		}
		theirs = append(theirs, msg...)
	}
	return new(parseReport([5 * reportFieldSize]byte(theirs))), nil
}
