package simnet

import (
	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/faults"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
)

// Frames returns the host's Ethernet, with the network's faults.
func (h *Host) Frames(mtu int) ethernet.Network {
	open := ethernet.NetworkFunc(func(ready func()) (ethernet.Socket, error) {
		s := &station{net: h.net, host: h, mtu: mtu, ready: ready}
		h.net.mu.Lock()
		defer h.net.mu.Unlock()
		h.net.stations[s] = true
		return s, nil
	})
	return faults.Frames(open, &h.net.faults, h.net.clock, h.addrs[0])
}

// station is an ethernet.Socket in memory. The network is a hub, and flows do the filtering.
type station struct {
	net   *Network
	host  *Host
	mtu   int
	ready func()
	inbox inbox
}

func (s *station) Queue(frame []byte) {
	n := s.net
	if !s.host.isUp() {
		return
	}
	if n.Pcap != nil {
		n.Pcap.RecordFrame(frame)
	}
	if n.tooLong(len(frame)) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for to := range n.stations {
		if to != s && !n.partitioned(s.host, to.host) {
			to.inbox.put(link.Burst{Data: frame})
			to.ready()
		}
	}
}

func (s *station) Receive(deliver func(*ethernet.Frame)) bool {
	return s.inbox.Receive(func(b *link.Burst) { deliver(&ethernet.Frame{Data: b.Data}) })
}

func (s *station) Slot(size int) []byte        { return make([]byte, size) }
func (s *station) Steer([]ethernet.Rule) error { return nil }
func (s *station) Watch(bool)                  {}
func (s *station) Flush() error                { return nil }
func (s *station) MTU() int                    { return s.mtu }
func (s *station) Path() provider.Path         { return provider.PathPacket }
func (s *station) Stats() ethernet.Stats       { return ethernet.Stats{Stats: s.inbox.Stats()} }

func (s *station) Close() {
	s.net.mu.Lock()
	defer s.net.mu.Unlock()
	delete(s.net.stations, s)
}
