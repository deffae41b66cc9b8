package provider

import "time"

// Streamer is the QP of a software device, as a byte stream needs it. It is reached by a
// type assertion.
type Streamer interface {
	// Persist makes the QP bear a silent peer for at least that long, without slowing its
	// first retries. In return its connection fails as soon as the network says that the peer is
	// gone. It is called before the connection manager connects the QP.
	Persist(patience time.Duration)
	// Holding reports whether some request would be lost with this process.
	Holding() bool
	// Settled reports whether the QP works, and the peer's host has all its requests.
	Settled() bool
	// TimedOut reports whether the QP has failed because its peer stayed silent.
	TimedOut() bool
}
