package soft

import (
	"sync"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/iwarp"
)

// streamManager is the connection manager of an iWARP device. Its ports are TCP's.
type streamManager struct {
	router
	notices
	host      *iwarp.Host
	closeOnce sync.Once

	mu      sync.Mutex // also guards the host's handshakes
	ids     map[*streamID]struct{}
	closing bool
}

func (m *streamManager) newID(space provider.PortSpace, handler provider.CMHandler) (provider.CMID, error) {
	if space != provider.PortSpaceTCP {
		return nil, provider.Unsupportedf("%s is an iWARP device, and has no datagrams: choose another", m.dev.addresses.current().Name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closing {
		return nil, provider.ErrClosed
	}
	return m.add(handler), nil
}

func (m *streamManager) add(handler provider.CMHandler) *streamID {
	id := &streamID{m: m, sign: sys.NoFD}
	id.SetHandler(handler)
	m.ids[id] = struct{}{}
	return id
}

// close ends every connection. It needs the data path to be running still.
func (m *streamManager) close() {
	m.closeOnce.Do(func() {
		m.mu.Lock()
		m.closing = true
		for id := range m.ids {
			id.raise(provider.CMEvent{Type: provider.CMFailed, Err: provider.ErrClosed})
			id.release()
		}
		m.mu.Unlock()
		if !m.dev.simulated {
			linger := time.NewTimer(cmLinger)
			defer linger.Stop()
			select {
			case <-m.host.Quiet():
			case <-linger.C:
			}
		}
		m.dispatched.Wait()
	})
}

func (m *streamManager) addressesChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range m.ids {
		if id.listener != nil && id.route.Local.Addr().IsUnspecified() {
			id.follow()
		}
	}
}

// findQP returns a QP of the device, for a handshake to connect.
func (m *streamManager) findQP(params *provider.CMParams) (iwarp.QP, error) {
	if err := provider.CheckPrivate(params.Private, provider.IWARPRoom); err != nil {
		return iwarp.QP{}, err
	}
	params.MaxReadsIn, params.MaxReadsOut = min(params.MaxReadsIn, iwarp.MaxReads), min(params.MaxReadsOut, iwarp.MaxReads)
	m.dev.mu.Lock()
	defer m.dev.mu.Unlock()
	q := m.dev.qps[params.QP]
	if q == nil {
		return iwarp.QP{}, provider.Errorf(provider.ErrClosed, "the device has no QP %#x: is it closed?", params.QP)
	}
	return iwarp.QP{Pair: &q.Pair, Connected: func() { q.path = provider.PathIWARP }}, nil
}
