package roce

import (
	"slices"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

// Join makes a UD pair receive a group, through the socket on a local address.
// The calls for one host must not overlap, and one group needs one address.
func (h *Host) Join(pair *queue.Pair, local, group provider.GID) error {
	e, err := h.open(local)
	if err != nil {
		return err
	}
	members := h.members(group)
	if len(members) == 0 {
		if err := e.socket.Join(group); err != nil {
			return err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.groups[group] = append(slices.Clip(members), pair.Number())
	return nil
}

// Leave undoes Join, if there was one.
func (h *Host) Leave(pair *queue.Pair, group provider.GID) {
	was := h.members(group)
	members := slices.DeleteFunc(slices.Clone(was), func(n provider.QPN) bool { return n == pair.Number() })
	h.mu.Lock()
	h.groups[group] = members
	if len(members) == 0 {
		delete(h.groups, group)
	}
	h.mu.Unlock()
	if len(members) == 0 && len(was) > 0 {
		for _, e := range *h.endpoints.Load() {
			e.socket.Leave(group)
		}
	}
}

func (h *Host) members(group provider.GID) []provider.QPN {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.groups[group]
}

// marked returns the PSN of the multicast that a QP also sends by shared memory.
// A receiver ignores the PSN of a datagram, so it is free to say that.
func (h *Host) marked(sender uint32) ib.PSN { return ib.PSN(0).Add(int(h.Mark ^ sender)) }

func (e *endpoint) toGroup(a *arrival) {
	h := e.host
	members := h.members(a.burst.Dest)
	switch {
	case !a.known || a.Opcode.Service() != ib.UD || a.DestQPN != ib.MulticastQPN:
		h.drop(a, queue.DropMalformed, "a packet to a group must be a UD send to QP 0xffffff")
	case len(members) == 0:
		h.drop(a, queue.DropNotReady, "no QP is attached to its group")
	case h.SharedMemory != nil && a.PSN == h.marked(a.SrcQPN) && h.SharedMemory(a.burst.Source):
	default:
		for _, qpn := range members {
			if c := h.conn(qpn); c != nil {
				e.hold(c).receive(e, a)
			} else {
				h.drop(a, queue.DropNotReady, "a QP of its group is not ready to receive")
			}
		}
	}
}
