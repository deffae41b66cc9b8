package shm

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// A group's members and senders each hold an abstract socket that is named after
// the group, so the kernel keeps the list, and cleans it. A sender reads the list
// once, and again whenever a member that comes or goes has knocked on its socket.
// Each binds its name before it reads the list, so one of two always sees the other.

// maxAudiences is how many groups a node keeps the members of.
const maxAudiences = 64

type audiences struct {
	mu     sync.Mutex
	groups map[provider.GID]*audience
}

// audience is a sender's view of a group.
type audience struct {
	socket  sys.FD
	members []provider.QPN // The slice is replaced, and never changed.
	stale   bool
}

func (n *Node) groupName(group provider.GID, role string) string {
	return fmt.Sprintf("weft/group/%s/%x/%s/", n.Interface, group[:], role)
}

// members returns the QPs on this host that are attached to a group.
func (n *Node) members(group provider.GID) []provider.QPN {
	all := &n.audiences
	all.mu.Lock()
	defer all.mu.Unlock()
	a := all.groups[group]
	if a == nil {
		if len(all.groups) == maxAudiences {
			all.close()
		}
		a = &audience{socket: sys.NoFD}
		all.groups[group] = a
	}
	if a.socket == sys.NoFD { // If it stays so, the list is read for each datagram.
		a.socket, _ = sys.Listen(fmt.Sprintf("%s%08x", n.groupName(group, "sender"), sys.Random32()))
		a.stale = true
	}
	for i := 0; i < 64 && a.socket.Waiting(); i++ {
		knock, _ := a.socket.Accept()
		knock.Close()
		a.stale = true
	}
	if a.stale {
		a.members, a.stale = nil, false
		for _, name := range sys.Listeners(n.groupName(group, "member")) {
			if qpn, err := strconv.ParseUint(name, 16, 24); err == nil {
				a.members = append(a.members, provider.QPN(qpn))
			}
		}
	}
	return a.members
}

// forgetMembers has the list read again, since a member has died.
func (n *Node) forgetMembers(group provider.GID) {
	n.audiences.mu.Lock()
	defer n.audiences.mu.Unlock()
	if a := n.audiences.groups[group]; a != nil {
		a.stale = true
	}
}

func (all *audiences) close() {
	for _, a := range all.groups {
		a.socket.Close()
	}
	clear(all.groups)
}

func (n *Node) knock(group provider.GID) {
	prefix := n.groupName(group, "sender")
	for _, name := range sys.Listeners(prefix) {
		socket, _ := sys.Dial(prefix + name)
		socket.Close()
	}
}

// Join makes a UD QP receive a group that it is not in.
func (q *QP) Join(group provider.GID) error {
	socket, err := sys.Listen(fmt.Sprintf("%s%06x", q.node.groupName(group, "member"), q.pair.Number()))
	if err != nil {
		return fmt.Errorf("join group %v in shared memory: %w", group, err)
	}
	q.datagrams.groups[group] = socket
	q.node.knock(group)
	return nil
}

// Leave undoes Join, if there was one.
func (q *QP) Leave(group provider.GID) {
	socket, ok := q.datagrams.groups[group]
	if !ok {
		return
	}
	delete(q.datagrams.groups, group)
	socket.Close()
	q.node.knock(group)
	for _, l := range slices.Clone(q.in) {
		if l.offer.dstGID == group {
			l.drain()
		}
	}
}

// takes reports whether a UD QP receives at an address.
func (q *QP) takes(gid provider.GID) bool {
	_, joined := q.datagrams.groups[gid]
	return joined || q.node.HasGID(gid)
}
