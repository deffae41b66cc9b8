package soft

import (
	"context"
	"net/netip"
	"time"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/roce"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/internal/wire/mad"
)

// RoCE has no reset: a packet for a QP that is gone is dropped. So while a stream's peer is
// silent, an inquiry asks its connection manager whether it knows the connection, and its host
// whether the port is open.
//
// Linux gives each host one ICMP error a second, which the repeated packets would use up. So a long
// silence has rounds, which begin with a hush. They follow the wall clock, so that all the streams of
// this host keep the same.
const (
	firstDoubt  = 100 * time.Millisecond
	longSilence = time.Second
	round       = 1500 * time.Millisecond
	knockAt     = 1100 * time.Millisecond // into a round
	hushUntil   = 1150 * time.Millisecond
	knockWait   = 900 * time.Millisecond
)

// inquiry finds out whether the peer of a QP is gone.
type inquiry struct {
	qp   *qp
	last time.Time  // under the pair's lock
	conn *ibcm.Conn // under the manager's; nil until it is needed
}

// Persist implements provider.QP.
func (q *qp) Persist(patience time.Duration) provider.Streamer {
	i := &inquiry{qp: q}
	q.Lock()
	defer q.Unlock()
	q.QP.Persist(queue.Persistence{Patience: patience, Doubt: i.doubt})
	if q.dev.roce != nil {
		time.AfterFunc(firstDoubt, i.whileDialling)
	}
	return q
}

// Holding implements provider.Streamer.
func (q *qp) Holding() bool {
	q.Lock()
	defer q.Unlock()
	if q.path == provider.PathIWARP { // what is complete is in the kernel
		return q.Unsent() || q.Requester().Busy()
	}
	return q.Unsent()
}

// Settled implements provider.Streamer.
func (q *qp) Settled() bool {
	q.Lock()
	defer q.Unlock()
	if q.Attr().State == provider.StateRTS && q.path == provider.PathShm {
		q.shm.Collect()
	}
	return q.Delivered()
}

// TimedOut implements provider.Streamer.
func (q *qp) TimedOut() bool {
	q.Lock()
	defer q.Unlock()
	return q.QP.TimedOut()
}

// takeLastWords delivers what a stream's peer has left in shared memory, before the QP fails.
func (q *qp) takeLastWords() {
	if q.Persistence().Patience != 0 && q.path == provider.PathShm {
		q.shm.Drain()
	}
}

func (i *inquiry) doubt(silence time.Duration) (hush time.Duration) {
	now := time.Now()
	if silence < longSilence {
		if silence >= firstDoubt && now.Sub(i.last) >= longSilence {
			i.last = now
			go i.knock()
			go i.ask()
		}
		return 0
	}
	start := now.Truncate(round)
	into := now.Sub(start)
	if into < knockAt && !i.last.Equal(start) {
		i.last = start
		time.AfterFunc(knockAt-into, i.knock)
		time.AfterFunc(hushUntil-into, i.ask)
	}
	return max(0, hushUntil-into)
}

func (i *inquiry) whileDialling() {
	i.qp.Lock()
	dialling := i.qp.Attr().State == provider.StateInit && !i.qp.Closed()
	i.qp.Unlock()
	if dialling {
		time.AfterFunc(longSilence, i.whileDialling)
		i.knock()
	}
}

// onWire calls do, under the manager's lock, if the QP has a connection over the wire. One over
// a channel ends by itself when its peer dies.
func (i *inquiry) onWire(do func(*manager, *ibcm.Conn)) {
	m, err := i.qp.dev.startCM()
	if err != nil {
		return
	}
	m.mu.Lock()
	defer m.unlock()
	if m.closing {
		return
	}
	if i.conn == nil {
		i.conn = m.engine.OfQP(i.qp.Number())
	}
	if c := i.conn; c != nil && !c.Ended() && c.Peer.Channel == 0 {
		do(m, c)
	}
}

func (i *inquiry) ask() {
	i.onWire(func(m *manager, c *ibcm.Conn) { m.engine.Inquire(c) })
}

// knock shares one datagram among the connections with a peer.
func (i *inquiry) knock() {
	if i.qp.dev.simulated {
		return
	}
	i.onWire(func(m *manager, c *ibcm.Conn) {
		if m.knocks == nil {
			m.knocks = map[ibcm.Peer][]*ibcm.Conn{}
		}
		if len(m.knocks[c.Peer]) == 0 {
			m.running.Go(func() { m.knock(c.Peer) })
		}
		m.knocks[c.Peer] = append(m.knocks[c.Peer], c)
	})
}

// knock ends the connections that wait for it, if the peer's port is closed.
func (m *manager) knock(peer ibcm.Peer) {
	ctx, cancel := context.WithTimeout(context.Background(), knockWait)
	defer cancel()
	go func() {
		select {
		case <-m.stop:
			cancel()
		case <-ctx.Done():
		}
	}()
	// A NIC might leave anything but a sound packet to its kernel, where the port is closed.
	ignored := mad.Datagram{Message: &mad.DREP{}}
	to := netip.AddrPortFrom(m.zoned(peer.Remote.Addr()), ib.UDPPort)
	closed := sys.Knock(ctx, m.zoned(peer.Local.Addr()), to, func(port uint16) []byte {
		flow := ib.Flow{Source: peer.Local, Dest: peer.Remote, SourcePort: port}
		return roce.SealManagement(flow, 0, ignored.Append(nil)).Data
	})
	m.mu.Lock()
	defer m.unlock()
	if closed && !m.closing {
		for _, c := range m.knocks[peer] {
			m.engine.PortClosed(time.Now(), c)
		}
	}
	delete(m.knocks, peer)
}
