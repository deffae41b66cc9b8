package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/weft/weft/verbs"
)

// Memory is the kind of region that a test uses.
type Memory string

// The kinds of region.
const (
	MemoryAlloc Memory = "alloc" // The region comes from PD.AllocMR.
	MemoryReg   Memory = "reg"   // The region is a Go slice, given to PD.RegMR.
)

// Auto leaves Size, PostList, CQMod, Inline or MTU to be chosen from the other options and
// the device.
const Auto = -1

// DefaultGroup is the group of -g without -M. Its scope is the site (RFC 2365).
const DefaultGroup = "239.255.47.91"

// MTUs lists the path MTUs, in the order of ibv_mtu.
var MTUs = []verbs.MTU{256, 512, 1024, 2048, 4096}

// These are sizes of messages. A frame's size has its header, and not its CRC.
const (
	AtomicSize      = 8
	FrameHeader     = 14
	leastFrame      = 60 // A NIC would pad a shorter one.
	UsualFrame      = 64
	LargestDatagram = 65507
	largestOfAll    = 1 << 23 // -a ends here.
)

// These bound the options, or stand in for them.
const (
	MaxThreads   = 256
	maxQPs       = 1 << 14
	maxDepth     = 1 << 20
	maxBatch     = 1024 // sendmmsg takes no more.
	defaultBatch = 32
)

// Options are a test's flags. [DefaultOptions] gives their defaults, and the command
// binds each to its flag. An end without a Host is the server. A Duration that is not zero replaces
// Iterations, and a Rate of zero sets no pace.
type Options struct {
	Test     Test
	Host     string
	Port     int
	SourceIP netip.Addr

	Device       string
	DevicePort   int
	GIDIndex     int
	Connection   verbs.QPType
	MTU          int
	Memory       Memory
	TrafficClass int
	Multicast    bool
	Group        netip.Addr
	CM           bool

	Address netip.Prefix
	Gateway netip.Addr
	Kernel  bool

	Size          int
	AllSizes      bool
	Iterations    int
	Duration      time.Duration
	QPs           int
	Bidirectional bool
	Verify        bool

	Threads    int
	Rate       int
	Timestamps bool
	Histogram  bool

	TxDepth  int
	RxDepth  int
	PostList int
	CQMod    int
	Inline   int
	Events   bool

	Gbits bool
	JSON  bool
}

// DefaultOptions returns perftest's defaults for the test.
func DefaultOptions(test Test) Options {
	o := Options{
		Test: test, Port: 18515, DevicePort: 1, Connection: verbs.RC, MTU: Auto, Memory: MemoryAlloc,
		Size: Auto, Iterations: 1000, QPs: 1, Threads: 1,
		TxDepth: 128, RxDepth: 512, PostList: 1, CQMod: Auto, Inline: Auto,
	}
	if test.Is(Write, Bandwidth) {
		o.Iterations = 5000
	}
	if test.Datagrams() && test.Kind == Bandwidth {
		o.Iterations, o.PostList = 100_000, Auto
	}
	return o
}

func (o *Options) Lossy() bool { return o.Connection != verbs.RC }

// Posts reports whether the end in that role posts the test's requests.
func (o *Options) Posts(r Role) bool {
	return r == Client || o.Bidirectional || o.Test.PingPong()
}

// Leads reports whether the end in that role decides how many requests it posts.
// The other end of a ping-pong only answers; as in perftest, that is the client
// in write_lat, unless the client sets a pace.
func (o *Options) Leads(r Role) bool {
	if o.Test.Is(Write, Latency) && o.Rate == 0 {
		return r == Server
	}
	return r == Client || o.Bidirectional
}

// Samples reports whether the end in that role has latencies to show.
func (o *Options) Samples(r Role) bool {
	return o.Test.Kind == Latency && (r == Client || o.Posts(r) && !o.TimesEach() && !o.Test.Datagrams())
}

// TimesEach reports whether a sample runs from a request to its answer, and not from one
// post to the next.
func (o *Options) TimesEach() bool { return o.Rate > 0 || o.Timestamps }

func (o *Options) AllQPs() int { return o.QPs * o.Threads }

// Period is the time between one thread's requests under --rate, in nanoseconds.
func (o *Options) Period() Nanoseconds {
	if o.Rate == 0 {
		return 0
	}
	return Nanoseconds(o.Threads) * Nanoseconds(time.Second) / Nanoseconds(o.Rate)
}

// Legs is the number of trips that a sample spans.
func (o *Options) Legs() Nanoseconds {
	if o.Test.PingPong() {
		return 2
	}
	return 1
}

// Batch returns -l or its default.
func (o *Options) Batch() int {
	switch {
	case o.PostList != Auto:
		return o.PostList
	case o.Kernel:
		return 1
	}
	return min(defaultBatch, o.TxDepth)
}

// GroupOf is where the end in that role receives. The ends have a group each, since a
// member also gets what it sends.
func (o *Options) GroupOf(r Role) netip.Addr {
	group := cmp.Or(o.Group, netip.MustParseAddr(DefaultGroup)).Unmap()
	if r == Client {
		return group.Next()
	}
	return group
}

// Service names what carries the messages.
func (o *Options) Service() string {
	if o.Test.Datagrams() {
		return o.Test.Verb.Traits().Title
	}
	return o.Connection.String()
}

// MessageSize returns -s or its default, and Auto where that default is the MTU.
func (o *Options) MessageSize() int {
	switch {
	case o.Size != Auto:
		return o.Size
	case o.Test.Verb == Atomic:
		return AtomicSize
	case o.Test.Is(Raw, Latency):
		return UsualFrame
	case o.Test.Kind == Latency:
		return 2
	case o.Connection == verbs.UD || o.Test.Datagrams():
		return Auto
	}
	return 65536
}

// LeastSize is where -a starts.
func (o *Options) LeastSize() int {
	if o.Test.Verb == Raw {
		return UsualFrame
	}
	return 2
}

// Sizes returns the sizes to measure, the largest last. A message of size full fills the MTU.
func (o *Options) Sizes(full int) ([]int, error) {
	size, largest := o.MessageSize(), largestOfAll
	switch {
	case o.Test.Verb == Raw && size > full:
		return nil, fmt.Errorf("-s %d does not fit a frame: give at most %d, or raise the MTU at both ends", size, full)
	case o.Connection == verbs.UD && size > full:
		return nil, fmt.Errorf("-s %d does not fit a UD message: give at most the MTU, %d", size, full)
	case o.Test.Verb == Raw, o.Connection == verbs.UD:
		largest = full
	case o.Test.Verb == UDP:
		largest = LargestDatagram
	}
	if o.AllSizes {
		var sizes []int
		for size := o.LeastSize(); size <= largest; size *= 2 {
			sizes = append(sizes, size)
		}
		return sizes, nil
	}
	if size == Auto {
		size = full
	}
	return []int{size}, nil
}
