// Package soak runs mixed, checked traffic on every software path at once, between processes
// that are killed and stopped, and watches one that lives throughout for leaks:
//
//	go test -v -count 1 -timeout 40m -tags soak ./test/soak -args -time 20m
//
// The test is the supervisor. It starts a hub and three peers, and the hub is both client and
// server of each peer. Only a killed peer excuses an error: traffic with a stopped one must survive.
// One peer is never disturbed. All have the default timeouts, and 1,024 descriptors.
// The run is cut into rounds, each of which ends at a quiet point, where the hub is measured.
//
// -seed fixes what the sessions do and the order of the disturbances, but not their timing.
package soak
