// Package netns runs a package's tests in a network namespace of their own, where the RoCEv2
// port is free, and from which no packet can leave. Where the system forbids that, they run in
// place, so a test must keep its traffic on loopback unless it has the build tag tools.
package netns
