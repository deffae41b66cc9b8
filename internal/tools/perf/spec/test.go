// Package spec says what a run of weft perf is to measure: the tests, their options, what
// follows from those, and what can be wrong with them. It does no I/O.
package spec

import (
	"time"

	"github.com/weft/weft/verbs"
)

// Verb is the operation that a test measures.
type Verb string

// The verbs.
const (
	Send   Verb = "send"
	Write  Verb = "write"
	Read   Verb = "read"
	Atomic Verb = "atomic"
	Raw    Verb = "raw"
	UDP    Verb = "udp"
)

// Kind is what a test measures of its verb.
type Kind string

// The kinds.
const (
	Bandwidth Kind = "bw"
	Latency   Kind = "lat"
)

// Test is one of the benchmarks.
type Test struct {
	Verb Verb
	Kind Kind
}

// Tests lists the benchmarks that perftest has too.
func Tests() []Test {
	var tests []Test
	for _, verb := range []Verb{Send, Write, Read, Atomic} {
		tests = append(tests, Test{verb, Bandwidth}, Test{verb, Latency})
	}
	return tests
}

// DatagramTests lists the benchmarks of raw packets and UDP.
func DatagramTests() []Test {
	return []Test{{Raw, Bandwidth}, {Raw, Latency}, {UDP, Bandwidth}, {UDP, Latency}}
}

// Datagrams reports whether the test is one of [DatagramTests].
func (t Test) Datagrams() bool { return t.Verb == Raw || t.Verb == UDP }

func (t Test) String() string { return string(t.Verb) + "_" + string(t.Kind) }

// Is reports whether the test measures that kind of that verb.
func (t Test) Is(verb Verb, kind Kind) bool { return t == Test{verb, kind} }

// Fetches reports whether the verb's data comes back to the end that posts it.
func (t Test) Fetches() bool { return t.Verb == Read || t.Verb == Atomic }

// PingPong reports whether the ends take turns to post.
func (t Test) PingPong() bool { return t.Kind == Latency && !t.Fetches() }

// Traits are what differs between the verbs.
type Traits struct {
	Title  string
	Op     verbs.Opcode
	Access verbs.Access
}

var traits = map[Verb]Traits{
	Send:   {"Send", verbs.OpSend, verbs.AccessLocalWrite},
	Write:  {"RDMA_Write", verbs.OpWrite, verbs.AccessLocalWrite | verbs.AccessRemoteWrite},
	Read:   {"RDMA_Read", verbs.OpRead, verbs.AccessLocalWrite | verbs.AccessRemoteRead},
	Atomic: {"Atomic FETCH_AND_ADD", verbs.OpFetchAdd, verbs.AccessLocalWrite | verbs.AccessRemoteAtomic},
	Raw:    {Title: "Raw Ethernet"},
	UDP:    {Title: "UDP"},
}

// Traits returns the verb's row of the table.
func (v Verb) Traits() Traits { return traits[v] }

// Role tells the two ends apart.
type Role uint8

const (
	Server Role = iota
	Client
)

func (r Role) Other() Role { return 1 - r }

func (r Role) String() string { return [...]string{Server: "server", Client: "client"}[r] }

// Count is a number of messages.
type Count uint64

// Endless stands for the count of a round that a clock ends. It is small enough
// to multiply by the number of QPs, and to fit a request's ID.
const Endless Count = 1 << 46

// A Plan says what to post on each QP.
type Plan struct {
	Size     int
	Messages Count         // It may be Endless.
	Span     time.Duration // Posting stops after this, unless it is zero.
	Period   Nanoseconds   // Requests are this far apart, unless it is zero.
}

// Nanoseconds is a latency. Half a round trip need not be whole.
type Nanoseconds float64
