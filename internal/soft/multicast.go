package soft

import (
	"slices"

	"github.com/weft/weft/internal/provider"
)

// maxGroups is how many groups a QP can be attached to.
const maxGroups = 256

// Attach implements provider.QP.
func (q *qp) Attach(group provider.GID) error {
	d := q.dev
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := q.checkGroup(group); err != nil || slices.Contains(q.groups, group) {
		return err
	}
	if len(q.groups) == maxGroups {
		return provider.Errorf(provider.ErrLimit, "the QP is attached to %d groups, which is its limit: detach some", maxGroups)
	}
	if err := provider.CheckRoom("multicast groups", len(d.members), limits.MaxGroups); err != nil && d.members[group] == 0 {
		return err
	}
	gids := d.addresses.Port().GIDs
	i := slices.IndexFunc(gids, func(g provider.GID) bool { return g != provider.GID{} && g.Addr().Is4() == group.Addr().Is4() })
	if i < 0 {
		return provider.Invalidf("the device has no address of the IP version of group %v", group)
	}
	// With shared memory, this host's senders are heard even if the port is held.
	if err := d.roce.Open(gids[i]); err != nil && q.sharesMemory() {
		d.noteNoWire(err)
	} else if err := d.roce.Join(&q.Pair, gids[i], group); err != nil {
		return err
	}
	if q.sharesMemory() {
		q.Lock()
		err := q.shm.Join(group)
		q.Unlock()
		if err != nil {
			d.roce.Leave(&q.Pair, group)
			return err
		}
	}
	q.groups = append(q.groups, group)
	d.members[group]++
	return nil
}

// Detach implements provider.QP.
func (q *qp) Detach(group provider.GID) error {
	q.dev.mu.Lock()
	defer q.dev.mu.Unlock()
	if err := q.checkGroup(group); err != nil {
		return err
	}
	if !slices.Contains(q.groups, group) {
		return provider.NotAttached(group)
	}
	q.leave(group)
	return nil
}

func (q *qp) checkGroup(group provider.GID) error {
	if !q.isOpen() {
		return provider.ErrClosed
	}
	return new(q.dev.addresses.Info()).CheckGroup(q.Type(), group)
}

// leave runs under the device's lock.
func (q *qp) leave(group provider.GID) {
	q.groups = slices.DeleteFunc(q.groups, func(g provider.GID) bool { return g == group })
	q.dev.members[group]--
	if q.dev.members[group] == 0 {
		delete(q.dev.members, group)
	}
	q.dev.roce.Leave(&q.Pair, group)
	if q.sharesMemory() {
		q.Lock()
		q.shm.Leave(group)
		q.Unlock()
	}
}
