package soft

import (
	"errors"
	"syscall"
	"time"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/roce"
	"github.com/weft/weft/internal/wire/mad"
)

const (
	// cmInbox is how many of the wire's messages wait for the engine. More are dropped.
	cmInbox = 2048
	// claimTries bounds the search for a free port, or a free range of IDs.
	claimTries = 256
)

// cmWire is QP 1 on one address. It stays open until the device closes, to answer
// duplicates and to refuse requests.
type cmWire struct {
	*roce.Management
	agent mad.ID
}

// arrival is a message from the wire.
type arrival struct {
	from ibcm.Peer
	data []byte
}

func (m *manager) openWire(local provider.GID) (*cmWire, error) {
	if w := m.wires[local]; w != nil {
		return w, nil
	}
	management, err := m.dev.roce.OpenManagement(local, func(from provider.GID, data []byte) {
		select {
		case m.inbox <- arrival{ibcm.Peer{Local: local, Remote: from}, append([]byte(nil), data...)}:
		default:
			m.Dropped()
		}
	})
	if err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		agent := max(sys.Random32(), 1<<portshare.AgentBits)
		if err = management.Claim(portshare.AgentKey(agent)); err == nil {
			m.wires[local] = &cmWire{management, mad.ID(agent)}
			return m.wires[local], nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) || try == claimTries {
			management.Close()
			return nil, err
		}
	}
}

func (m *manager) receive(a arrival) {
	datagram, err := mad.Parse(a.data)
	if err != nil {
		m.Dropped() // other classes of management have no agent here
		return
	}
	m.mu.Lock()
	defer m.unlock()
	m.engine.Receive(time.Now(), a.from, datagram)
}

// Dropped implements ibcm.Host.
func (m *manager) Dropped() { m.dev.cm.dropped.Add(1) }

// Agent implements ibcm.Host.
func (m *manager) Agent(peer ibcm.Peer) mad.ID {
	if w := m.wires[peer.Local]; w != nil {
		return w.agent
	}
	return 1 << portshare.AgentBits // a channel needs no steering
}
