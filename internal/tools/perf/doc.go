// Package perf is `weft perf`: perftest's eight benchmarks and four of datagrams, on the public API.
//
// Two ends meet over TCP or RC, and follow the exchange of perftest (exchange.go).
// Where both are Weft they add notes of their own (extension.go), which let them
// compare options, warm up, check data and count losses.
//
// Each size is measured in rounds. A round fills the buffers, runs a timed loop
// (bandwidth.go, latency.go), and then checks what landed (check.go). A plain test
// is one long round in which a QP's messages share one slot of memory. With
// --verify it is many short rounds in which each message has a slot to itself. So
// the timed loops are the same in both, and never look at the data. Each thread has
// queues and rounds of its own (team.go).
//
// The raw and UDP tests have no QP to connect, and no perftest to agree with. They share the
// set-up and the output, and run rounds of their own (datagram.go) on a carrier (carrier.go).
package perf
