package mem

import (
	"sync"

	"github.com/weft/weft/internal/provider"
)

// Window is a memory window: a key of its own for a part of a region. Peers never see it
// in the shared keys, so the owner checks every access.
type Window struct {
	slot Region
	pd   PD
	kind provider.MWType

	// A change needs the table's lock and mu. An access holds mu for reading, so none
	// outlasts the binding that allowed it.
	mu     sync.RWMutex
	key    provider.Key
	grant  grant
	region *Region // This is nil unless it is bound.
	start  uint64  // This is its first byte's address in the region.
	binder *Binder // Only type 2 has this.
}

// Binder stands for a QP, to the windows of type 2 that it has bound.
type Binder struct {
	bound int // This is under the table's lock.
}

var errBound = provider.Errorf(provider.ErrBusy, "a window is still bound to it: first invalidate or close the window")

// Key returns the key that the window had at first.
func (w *Window) Key() provider.Key { return w.slot.key }

// AllocWindow makes a window that is not bound.
func (t *Table) AllocWindow(pd PD, kind provider.MWType) (*Window, error) {
	if kind != provider.MWType1 && kind != provider.MWType2 {
		return nil, provider.Invalidf("a window has the type 1 or 2, not %d", kind)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkRoom(); err != nil {
		return nil, err
	}
	w := &Window{pd: pd, kind: kind}
	w.slot.window = w
	w.mu.Lock()
	defer w.mu.Unlock()
	w.key = t.insert(&w.slot).key
	return w, nil
}

// ReleaseWindow closes an open window.
func (t *Table) ReleaseWindow(w *Window) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.unbind()
	t.release(&w.slot)
}

// windowOf returns the window that has a key, whatever its low byte, or nil.
func (t *Table) windowOf(key provider.Key) *Window {
	slots := *t.slots.Load()
	if r := slots[slotOf(key, len(slots))].Load(); r != nil && r.key>>8 == key>>8 {
		return r.window
	}
	return nil
}

// Reach is Find for a peer's request, whose key may be a window's. If all of s is allowed, it
// calls use with the region, and with the address that s has there. use must be a bounded copy.
func (t *Table) Reach(pd PD, by *Binder, s provider.SGE, need provider.Access, use func(*Region, uint64) Denial) Denial {
	r, denial := t.Find(pd, s, need)
	if denial == Allowed {
		return use(r, s.Addr)
	}
	w := t.windowOf(s.Key)
	if w == nil {
		return denial
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.key != s.Key || w.region == nil {
		return UnknownKey
	}
	if denial := w.grant.check(pd, s, need); denial != Allowed {
		return denial
	}
	if w.binder != nil && w.binder != by {
		return ForeignQP
	}
	return use(w.region, s.Addr-w.grant.addr+w.start)
}
