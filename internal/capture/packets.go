package capture

import "github.com/weft/weft/internal/link"

// Packets returns a network that records what its sockets send and receive.
func Packets(network link.Network, p *Pcap) link.Network {
	return link.NetworkFunc(func(local link.Address, ready func()) (link.Socket, error) {
		inner, err := network.Open(local, ready)
		if err != nil {
			return nil, err
		}
		s := &packetSocket{Socket: inner, pcap: p}
		s.onBurst = func(b *link.Burst) {
			s.pcap.Record(b)
			s.deliver(b)
		}
		return s, nil
	})
}

type packetSocket struct {
	link.Socket
	pcap *Pcap
	// Only Receive uses these. They live here so that it does not allocate.
	onBurst, deliver func(*link.Burst)
}

// Send records first: sending may change the data, and the answer may come at once.
func (s *packetSocket) Send(b *link.Burst) error {
	s.pcap.Record(b)
	return s.Socket.Send(b)
}

func (s *packetSocket) Receive(deliver func(*link.Burst)) bool {
	s.deliver = deliver
	return s.Socket.Receive(s.onBurst)
}
