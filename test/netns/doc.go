// Package netns makes every namespace that a test needs.
//
//   - [Main] and [Run] move a package's tests, or one test, to a network namespace of their own, where
//     the RoCEv2 port is free, and from which no packet can leave. Where the system forbids that, they
//     run in place, so a test must keep its traffic on loopback unless it has the build tag tools.
//   - [NewPeer] adds a second host, at the other end of a veth pair.
//   - [Unshare] and its kin give a child process new namespaces.
package netns
