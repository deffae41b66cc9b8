package link

import "github.com/weft/weft/internal/sys"

// Adopter is the Streams of the host's TCP, reached by a type assertion.
type Adopter interface {
	// Adopt takes over a connection that was accepted outside the set.
	Adopt(*sys.TCP) Stream
}

func (s *tcpSet) Adopt(socket *sys.TCP) Stream {
	stream, _ := s.wrap(socket, nil)
	return stream
}

func (t *recordedSet) Adopt(socket *sys.TCP) Stream {
	stream, _ := t.wrap(t.Streams.(Adopter).Adopt(socket), nil)
	return stream
}
