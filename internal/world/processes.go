package world

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
)

// processes is the kernel's Neighbours.
type processes struct{}

// lingerTime is how long a closing device waits for its peers.
const lingerTime = 500 * time.Millisecond

func (processes) Listen(name string) (sys.FD, error) { return sys.Listen(name) }
func (processes) Dial(name string) (sys.FD, error)   { return sys.Dial(name) }
func (processes) Names(prefix string) []string       { return sys.ListenersQuickly(prefix) }

func (processes) DialOwner(local netip.Addr, key portshare.Key) (sys.FD, error) {
	return portshare.DialOwner(local, key)
}

func (processes) Knock(ctx context.Context, from netip.Addr, to netip.AddrPort, build func(uint16) []byte) bool {
	return sys.Knock(ctx, from, to, build)
}

func (processes) Linger(quiet <-chan struct{}) {
	select {
	case <-quiet:
	case <-time.After(lingerTime):
	}
}

type watcher struct {
	*sys.Poller
	closing atomic.Bool
	running sync.WaitGroup
}

func (processes) NewWatcher() (Watcher, error) {
	poller, err := sys.NewPoller()
	if err != nil {
		return nil, err
	}
	w := &watcher{Poller: poller}
	w.running.Go(func() {
		for !w.closing.Load() {
			w.Wait(time.Time{})
		}
	})
	return w, nil
}

func (w *watcher) Close() {
	w.closing.Store(true)
	w.Wake()
	w.running.Wait()
	w.Poller.Close()
}
