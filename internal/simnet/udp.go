package simnet

import (
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/faults"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/portshare"
)

// Packets returns the host's UDP, with the network's faults.
func (h *Host) Packets() link.Network {
	return faults.Packets(link.NetworkFunc(h.open), &h.net.faults, h.net.clock)
}

// open gives each address one socket, since a host runs one process.
func (h *Host) open(local link.Address, ready func()) (link.Socket, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	if h.net.sockets[local] != nil {
		return nil, fmt.Errorf("%v has a socket already: %w", netip.AddrFrom16(local).Unmap(), syscall.EADDRINUSE)
	}
	s := &socket{net: h.net, host: h, local: local, ready: ready, groups: map[link.Address]bool{}}
	h.net.sockets[local] = s
	return s, nil
}

// socket is a link.Socket in memory.
type socket struct {
	inbox
	net       *Network
	host      *Host
	local     link.Address
	ready     func()
	groups    map[link.Address]bool
	unwatched atomic.Bool
}

func (s *socket) Send(sent *link.Burst) error {
	if s.closed.Load() || !s.host.isUp() {
		return nil
	}
	b := *sent
	if s.net.Pcap != nil {
		s.net.Pcap.Record(&b)
	}
	// Only the last packet of a burst can be shorter than the first.
	for s.net.tooLong(b.Segment) {
		b.Data = b.Data[min(b.Segment, len(b.Data)):]
		b.Segment = min(b.Segment, len(b.Data))
	}
	if len(b.Data) == 0 {
		return nil
	}
	for _, to := range s.receivers(b.Dest) {
		to.put(b)
		if !to.unwatched.Load() && !to.closed.Load() {
			to.ready()
		}
	}
	return nil
}

func (s *socket) receivers(dest link.Address) (list []*socket) {
	s.net.mu.Lock()
	defer s.net.mu.Unlock()
	if netip.AddrFrom16(dest).Unmap().IsMulticast() {
		for _, to := range s.net.sockets {
			if to.groups[dest] {
				list = append(list, to)
			}
		}
	} else if to := s.net.sockets[dest]; to != nil {
		list = append(list, to)
	}
	return slices.DeleteFunc(list, func(to *socket) bool { return s.net.partitioned(s.host, to.host) })
}

func (s *socket) Watch(on bool) { s.unwatched.Store(!on) }

// Claim has nothing to do, as no other socket shares the address.
func (s *socket) Claim(portshare.Key) error { return nil }
func (s *socket) Release(portshare.Key)     {}

func (s *socket) Join(group link.Address) error {
	s.net.mu.Lock()
	defer s.net.mu.Unlock()
	s.groups[group] = true
	return nil
}

func (s *socket) Leave(group link.Address) {
	s.net.mu.Lock()
	defer s.net.mu.Unlock()
	delete(s.groups, group)
}

func (s *socket) Close() {
	s.net.mu.Lock()
	defer s.net.mu.Unlock()
	if !s.closed.Swap(true) {
		delete(s.net.sockets, s.local)
	}
}
