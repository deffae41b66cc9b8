package perf

import "github.com/weft/weft/verbs"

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

// fetches reports whether the verb's data comes back to the end that posts it.
func (t Test) fetches() bool { return t.Verb == Read || t.Verb == Atomic }

// pingPong reports whether the ends take turns to post.
func (t Test) pingPong() bool { return t.Kind == Latency && !t.fetches() }

// verbTraits holds what differs between the verbs.
var verbTraits = map[Verb]struct {
	title  string
	op     verbs.Opcode
	access verbs.Access
}{
	Send:   {"Send", verbs.OpSend, verbs.AccessLocalWrite},
	Write:  {"RDMA_Write", verbs.OpWrite, verbs.AccessLocalWrite | verbs.AccessRemoteWrite},
	Read:   {"RDMA_Read", verbs.OpRead, verbs.AccessLocalWrite | verbs.AccessRemoteRead},
	Atomic: {"Atomic FETCH_AND_ADD", verbs.OpFetchAdd, verbs.AccessLocalWrite | verbs.AccessRemoteAtomic},
	Raw:    {title: "Raw Ethernet"},
	UDP:    {title: "UDP"},
}

// role tells the two ends apart.
type role uint8

const (
	server role = iota
	client
)

func (r role) other() role { return 1 - r }

func (r role) String() string {
	if r == server {
		return "server"
	}
	return "client"
}

// count is a number of messages.
type count uint64

// endless stands for the count of a round that a clock ends. It is small enough
// to multiply by the number of QPs, and to fit a request's ID.
const endless count = 1 << 46
