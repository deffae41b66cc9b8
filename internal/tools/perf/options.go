package perf

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/weft/weft/verbs"
)

// Memory is the kind of region that a test uses.
type Memory string

// The kinds of region.
const (
	MemoryAlloc Memory = "alloc" // PD.AllocMR
	MemoryReg   Memory = "reg"   // PD.RegMR, of a Go slice
)

// Auto leaves Size, PostList, CQMod, Inline or MTU to be chosen from the other options and
// the device.
const Auto = -1

// Options are a test's flags. [DefaultOptions] gives their defaults.
type Options struct {
	Test     Test
	Host     string     // the server to connect to; "" to be the server
	Port     int        // -p
	SourceIP netip.Addr // --source_ip

	Device       string       // -d
	DevicePort   int          // -i
	GIDIndex     int          // -x
	Connection   verbs.QPType // -c
	MTU          int          // -m
	Memory       Memory       // --memory
	TrafficClass int          // --tclass
	Multicast    bool         // -g
	Group        netip.Addr   // -M
	CM           bool         // -R

	Address netip.Prefix // --address
	Gateway netip.Addr   // --gateway
	Kernel  bool         // --kernel

	Size          int           // -s
	AllSizes      bool          // -a
	Iterations    int           // -n
	Duration      time.Duration // -D; unless it is zero, it replaces Iterations
	QPs           int           // -q
	Bidirectional bool          // -b
	Verify        bool          // --verify

	Threads    int  // --threads
	Rate       int  // --rate; zero for no pacing
	Timestamps bool // --timestamps
	Histogram  bool // --histogram

	TxDepth  int  // -t
	RxDepth  int  // -r
	PostList int  // -l
	CQMod    int  // -Q
	Inline   int  // -I
	Events   bool // -e

	Gbits bool // --report_gbits
	JSON  bool // --json
}

const (
	atomicSize    = 8
	largestOfAll  = 1 << 23 // the last size of -a
	defaultInline = 64
	maxQPs        = 1 << 14
	maxDepth      = 1 << 20
)

// DefaultOptions returns perftest's defaults for the test.
func DefaultOptions(test Test) Options {
	o := Options{
		Test: test, Port: 18515, DevicePort: 1, Connection: verbs.RC, MTU: Auto, Memory: MemoryAlloc,
		Size: Auto, Iterations: 1000, QPs: 1, Threads: 1,
		TxDepth: 128, RxDepth: 512, PostList: 1, CQMod: Auto, Inline: Auto,
	}
	if test == (Test{Write, Bandwidth}) {
		o.Iterations = 5000
	}
	if test.Datagrams() && test.Kind == Bandwidth {
		o.Iterations, o.PostList = 100_000, Auto
	}
	return o
}

// check finds what is wrong with the options whatever the device.
func (o *Options) check() error {
	return cmp.Or(
		inRange("-p", o.Port, 0, 65535),
		inRange("-i", o.DevicePort, 1, 255),
		inRange("-x", o.GIDIndex, 0, 255),
		inRange("--tclass", o.TrafficClass, 0, 255),
		inRange("-n", int64(o.Iterations), 5, 1e12),
		inRange("-q", o.QPs, 1, maxQPs),
		inRange("-t", o.TxDepth, 1, maxDepth),
		inRange("-r", o.RxDepth, 1, maxDepth),
		inRange("-l", o.batch(), 1, maxDepth),
		autoOrInRange("-s", o.Size, 1, 1<<31),
		autoOrInRange("-Q", o.CQMod, 1, 1024),
		autoOrInRange("-I", o.Inline, 0, 1<<20),
		o.checkDatagrams(),
		o.checkChoices(),
		o.checkMulticast(),
		o.checkTail(),
	)
}

func inRange[N int | int64](flag string, value, least, most N) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %d: give a number from %d to %d", flag, value, least, most)
	}
	return nil
}

func autoOrInRange(flag string, value int, least, most int64) error {
	if value == Auto {
		return nil
	}
	return inRange(flag, int64(value), least, most)
}

func (o *Options) checkChoices() error {
	test := o.Test
	switch {
	case o.MTU != Auto && mtuCode(verbs.MTU(o.MTU)) == 0:
		return fmt.Errorf("-m is %d: give 256, 512, 1024, 2048 or 4096", o.MTU)
	case o.Memory != MemoryAlloc && o.Memory != MemoryReg:
		return fmt.Errorf("--memory is %q: give alloc or reg", o.Memory)
	case o.AllSizes && o.Size != Auto:
		return errors.New("-a and -s both set the size: give one")
	case o.batch() > o.TxDepth && test.Verb != UDP:
		return fmt.Errorf("-l %d does not fit the send queue: raise -t from %d", o.batch(), o.TxDepth)
	case test.fetches() && o.Connection != verbs.RC:
		return fmt.Errorf("%v cannot run on %v: use -c RC", test, o.Connection)
	case test.Verb == Write && o.Connection == verbs.UD:
		return fmt.Errorf("%v cannot run on UD: use -c RC or -c UC", test)
	case test.Verb == Write && o.Events:
		return fmt.Errorf("%v cannot sleep on events, as a write gives its target none: drop -e", test)
	case test.Verb == Atomic && (o.AllSizes || o.Size != Auto && o.Size != atomicSize):
		return errors.New("an atomic is always 8 bytes: drop -s and -a")
	case test.fetches() && o.Inline > 0:
		return fmt.Errorf("%v has no data to send inline: drop -I", test)
	case test.Kind == Latency && (o.Bidirectional || o.QPs > 1 || o.PostList > 1):
		return fmt.Errorf("%v has one message in flight: -b, -q and -l are for bandwidth tests", test)
	case o.CM && o.Connection == verbs.UC:
		return errors.New("the connection manager sets up no UC: drop -R, or use -c RC or -c UD")
	}
	return nil
}

func (o *Options) lossy() bool { return o.Connection != verbs.RC }

// posts reports whether the end in that role posts the test's requests.
func (o *Options) posts(r role) bool {
	return r == client || o.Bidirectional || o.Test.pingPong()
}

// leads reports whether the end in that role decides how many requests it posts.
// The other end of a ping-pong only answers; as in perftest, that is the client
// in write_lat, unless the client sets a pace.
func (o *Options) leads(r role) bool {
	if o.Test == (Test{Write, Latency}) && o.Rate == 0 {
		return r == server
	}
	return r == client || o.Bidirectional
}

// size returns -s or its default, and Auto where that default is the MTU.
func (o *Options) size() int {
	switch {
	case o.Size != Auto:
		return o.Size
	case o.Test.Verb == Atomic:
		return atomicSize
	case o.Test == Test{Raw, Latency}:
		return usualFrame
	case o.Test.Kind == Latency:
		return 2
	case o.Connection == verbs.UD || o.Test.Datagrams():
		return Auto
	}
	return 65536
}

// sizes returns the sizes to measure, the largest last.
func (o *Options) sizes(mtu verbs.MTU) ([]int, error) {
	size, largest := o.size(), largestOfAll
	if o.Connection == verbs.UD {
		largest = int(mtu)
		if size > largest {
			return nil, fmt.Errorf("-s %d does not fit a UD message: give at most the MTU, %d", size, mtu)
		}
	}
	if o.AllSizes {
		var sizes []int
		for size := 2; size <= largest; size *= 2 {
			sizes = append(sizes, size)
		}
		return sizes, nil
	}
	if size == Auto {
		size = largest
	}
	return []int{size}, nil
}
