package soft

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/mad"
)

// Between processes of one host, a frame is a version, the sender's GID and a
// management datagram. A frame of another version is answered with the version alone.
const (
	frameVersion = 1
	refusalMark  = 0 // in place of the version, and followed by a text
	frameHeader  = 1 + len(provider.GID{})
	frameSize    = frameHeader + mad.Size

	// localBatch is how much one socket is served before the others have their turn.
	localBatch = 16
	// acceptPause is how long a port rests when the process is out of descriptors.
	acceptPause = 100 * time.Millisecond
)

// localPeers holds the sockets that stand in for the wire on this host.
type localPeers struct {
	poller   *sys.Poller
	netlink  sys.FD
	channels map[uint64]*channel
	last     uint64
}

// channel is the socket of one connection. The dialer closes it when the connection
// is over, so an earlier end is the peer's death.
type channel struct {
	socket sys.FD
	peer   ibcm.Peer
	conn   *ibcm.Conn // nil until a request is admitted
}

func (m *manager) startLocal() (err error) {
	l := &m.local
	l.channels = map[uint64]*channel{}
	if l.poller, err = sys.NewPoller(); err != nil {
		return err
	}
	if l.netlink, err = sys.WatchInterfaces(); err == nil {
		err = l.poller.Add(l.netlink, m.addressesChanged)
	}
	if err != nil {
		m.closeLocal()
		return err
	}
	m.running.Go(func() {
		for {
			select {
			case <-m.stop:
				return
			default:
				l.poller.Wait(time.Time{})
			}
		}
	})
	return nil
}

func (m *manager) closeLocal() {
	if m.local.poller == nil {
		return
	}
	for _, ch := range m.local.channels {
		m.hangUp(ch, nil)
	}
	m.closeSocket(&m.local.netlink)
	m.local.poller.Close()
}

func (m *manager) closeSocket(socket *sys.FD) {
	if *socket != sys.NoFD {
		m.local.poller.Remove(*socket)
		socket.Close()
		*socket = sys.NoFD
	}
}

func (m *manager) addressesChanged() {
	m.local.netlink.Discard()
	m.refresh()
	m.mu.Lock()
	defer m.unlock()
	for id := range m.ids {
		if id.isAgent() {
			id.followAsAgent()
		} else if id.listener != nil {
			id.follow()
		}
	}
}

func (m *manager) listenLocal(c *portClaim) (err error) {
	if c.socket, err = sys.Listen(m.socketName(c.name)); err != nil {
		return err
	}
	if err = m.watchPort(c); err != nil {
		m.closeSocket(&c.socket)
	}
	return err
}

func (m *manager) watchPort(c *portClaim) error {
	return m.local.poller.Add(c.socket, func() { m.acceptLocal(c) })
}

func (m *manager) acceptLocal(c *portClaim) {
	m.mu.Lock()
	defer m.unlock()
	for i := 0; i < localBatch && c.socket != sys.NoFD; i++ {
		socket, err := c.socket.Accept()
		switch {
		case err == sys.ErrNothing:
			return
		case err != nil: // the socket stays readable, and would be served without a pause
			m.local.poller.Remove(c.socket)
			time.AfterFunc(acceptPause, func() { m.resumePort(c) })
			return
		case socket.SameUser():
			m.newChannel(socket, ibcm.Peer{Local: c.name.Local}) // if this fails, the dialer sees the end
		default:
			socket.Close()
		}
	}
}

func (m *manager) resumePort(c *portClaim) {
	m.mu.Lock()
	defer m.unlock()
	if c.socket != sys.NoFD && m.watchPort(c) != nil {
		time.AfterFunc(acceptPause, func() { m.resumePort(c) })
	}
}

// dialLocal returns a channel to a port of this host, or nil if the wire must be taken.
func (m *manager) dialLocal(peer ibcm.Peer, service mad.ServiceID) (*channel, error) {
	if m.dev.simulated {
		return nil, nil
	}
	socket, atDoor, err := m.dialPort(portName{peer.Remote, service})
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) && m.dev.addresses.isLocal(peer.Remote):
		return nil, ibcm.Refused(peer.Remote, service)
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reach the port's owner on this host: %w", err)
	case m.dev.options.NoShm || !socket.SameUser():
		socket.Close()
		return nil, nil
	}
	if atDoor { // if this fails the owner has gone, which the channel shows
		socket.Send(portshare.Knock{Errand: portshare.Dialling, Local: m.zoned(peer.Remote.Addr())}.Append(nil))
	}
	return m.newChannel(socket, peer)
}

// dialPort connects to a port's name, or to the door of the Wildcard that has the port.
func (m *manager) dialPort(name portName) (socket sys.FD, atDoor bool, err error) {
	socket, err = sys.Dial(m.socketName(name))
	if !errors.Is(err, syscall.ECONNREFUSED) || !m.dev.addresses.isLocal(name.Local) {
		return socket, false, err
	}
	socket, err = sys.Dial(name.door())
	return socket, true, err
}

func (m *manager) newChannel(socket sys.FD, peer ibcm.Peer) (*channel, error) {
	m.local.last++
	peer.Channel = m.local.last
	ch := &channel{socket: socket, peer: peer}
	if err := m.local.poller.Add(socket, func() { m.receiveLocal(ch) }); err != nil {
		socket.Close()
		return nil, err
	}
	m.local.channels[peer.Channel] = ch
	return ch, nil
}

func (m *manager) sendLocal(p ibcm.Packet) {
	if ch := m.local.channels[p.Peer.Channel]; ch != nil {
		frame := append(make([]byte, 0, frameSize), frameVersion)
		ch.socket.Send(p.Append(append(frame, p.Peer.Local[:]...)))
	}
}

func (m *manager) receiveLocal(ch *channel) {
	m.mu.Lock()
	defer m.unlock()
	var buf [frameSize + 1]byte // so that a longer frame shows
	for i := 0; i < localBatch && ch.socket != sys.NoFD; i++ {
		n, fds, err := ch.socket.Receive(buf[:])
		for _, fd := range fds {
			fd.Close()
		}
		switch {
		case err == sys.ErrNothing:
			return
		case err != nil:
			err = provider.Errorf(provider.ErrDisconnected, "the peer on this host has died, or closed its port")
		default:
			err = m.takeFrame(ch, buf[:n])
		}
		if m.flush(); err != nil {
			m.hangUp(ch, err)
		}
	}
}

func (m *manager) takeFrame(ch *channel, frame []byte) error {
	if frame[0] == refusalMark {
		return parseRefusal(frame)
	}
	if frame[0] != frameVersion {
		ch.socket.Send([]byte{frameVersion})
		return provider.Unsupportedf("the peer on this host speaks version %d of Weft's local protocol, and this is version %d: use one release at both ends, or WEFT_SHM=off", frame[0], frameVersion)
	}
	datagram, err := mad.Parse(frame[min(frameHeader, len(frame)):])
	if err != nil {
		return provider.Errorf(provider.ErrDisconnected, "the peer on this host sent a bad message: %v", err)
	}
	if ch.conn == nil {
		ch.peer.Remote = provider.GID(frame[1:])
	}
	m.engine.Receive(time.Now(), ch.peer, datagram)
	return nil
}

// hangUp closes a channel, and ends its connection for a cause, which may be nil if
// nobody waits for it.
func (m *manager) hangUp(ch *channel, cause error) {
	m.closeSocket(&ch.socket)
	delete(m.local.channels, ch.peer.Channel)
	if ch.conn != nil {
		m.engine.Sever(time.Now(), ch.conn, cause)
	}
}
