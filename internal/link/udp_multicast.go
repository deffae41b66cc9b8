package link

import (
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// Join opens a socket for the group, since one that is bound to a unicast address
// receives no multicast.
func (s *udpSocket) Join(group Address) error {
	ip := ipOf(group)
	if !ip.IsMulticast() || isIPv4(&group) != isIPv4(&s.local) {
		return fmt.Errorf("%v cannot join %v; name a multicast group of the same IP version: %w", ipOf(s.local), ip, syscall.EINVAL)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return net.ErrClosed
	}
	if s.groups[group] != nil {
		return nil
	}
	socket, err := sys.JoinUDP(netip.AddrPortFrom(ip, ib.UDPPort), s.ifindex)
	if err != nil {
		return fmt.Errorf("joining %v on UDP port %d: %w", ip, ib.UDPPort, err)
	}
	err = s.share.Side.Add(socket.FD(), func() portshare.Arrival {
		return portshare.Arrival{Dest: group, Datagrams: socket.Receive(s.inbox, sys.InboxSize)}
	})
	if err != nil {
		socket.Close()
		return err
	}
	s.groups[group] = socket
	s.watcher.sideReady.Store(true) // This makes the next Receive notice the group.
	return nil
}

func (s *udpSocket) Leave(group Address) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leave(group)
}

func (s *udpSocket) leave(group Address) {
	if socket := s.groups[group]; socket != nil {
		s.formerDrops += socket.Drops()
		s.share.Side.Remove(socket.FD())
		socket.Close()
		delete(s.groups, group)
	}
}
