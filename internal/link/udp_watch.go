package link

import (
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
)

// watcher keeps a socket's two descriptors in the poller while the socket is watched.
type watcher struct {
	poller    *sys.Poller
	ready     func()
	watched   atomic.Bool
	sideReady atomic.Bool

	mu         sync.Mutex
	data, side watchedFD
	stopped    bool
}

type watchedFD struct {
	fd     sys.FD
	handle func()
	added  bool
}

func (w *watcher) start(poller *sys.Poller, data, side sys.FD, ready func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.poller, w.ready = poller, ready
	w.data, w.side = watchedFD{fd: data, handle: w.onData}, watchedFD{fd: side, handle: w.onSide}
	w.watched.Store(true)
	if err := w.add(&w.data); err != nil {
		return err
	}
	return w.add(&w.side)
}

func (w *watcher) set(on bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	w.watched.Store(on)
	if on {
		// These fail only if the kernel is out of memory. The next call tries again.
		w.add(&w.data)
		w.add(&w.side)
	} else {
		// Merely being in an epoll set costs each sender a wake-up. The side set is
		// mostly quiet, and slow to add, so it stays until it stirs.
		w.remove(&w.data)
	}
}

func (w *watcher) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.watched.Store(false)
	w.remove(&w.data)
	w.remove(&w.side)
}

func (w *watcher) add(f *watchedFD) (err error) {
	if !f.added {
		err = w.poller.Add(f.fd, f.handle)
		f.added = err == nil
	}
	return err
}

func (w *watcher) remove(f *watchedFD) {
	if f.added {
		w.poller.Remove(f.fd)
		f.added = false
	}
}

func (w *watcher) onData() {
	if w.watched.Load() {
		w.ready()
	}
}

func (w *watcher) onSide() {
	w.sideReady.Store(true)
	w.mu.Lock()
	if !w.watched.Load() {
		w.remove(&w.side) // Otherwise the poller would spin until the next Receive.
	}
	w.mu.Unlock()
	w.onData()
}

func (w *watcher) sideIsReady() bool { return w.sideReady.Load() }

func (w *watcher) sideServed() {
	if w.sideReady.Load() {
		w.sideReady.Store(false)
	}
}
