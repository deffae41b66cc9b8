package queue

import "time"

// Stream is what a pair that carries a byte stream asks of its transport. It is zero for
// all others, and is under the pair's lock.
type Stream struct {
	// Patience is the least time for which the peer may be silent.
	Patience time.Duration
	// Doubt is called, with the lock held, again and again while the peer is silent. It
	// returns for how long the transport must repeat no packet.
	Doubt func(silence time.Duration) (hush time.Duration)
	// InTransit is set by a transport whose completions come before delivery.
	InTransit func() bool
	// TimedOut says that the transport has given up on a silent peer.
	TimedOut bool
}

// Unsent reports whether a request has still to leave, in whole or in part.
func (p *Pair) Unsent() bool { return p.next != p.sq.tail }
