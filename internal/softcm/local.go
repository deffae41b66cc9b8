package softcm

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
	"github.com/weft/weft/internal/world"
)

// Between processes of one host, a frame is a version, the sender's GID and a
// management datagram. A frame of another version is answered with the version alone.
const (
	frameVersion = 1
	refusalMark  = 0 // It stands in place of the version, and a text follows.
	frameHeader  = 1 + len(provider.GID{})
	frameSize    = frameHeader + mad.Size

	// localBatch is how much one socket is served before the others have their turn.
	localBatch = 16
	// acceptPause is how long a port rests when the process is out of descriptors.
	acceptPause = 100 * time.Millisecond
)

// channel is the socket of one connection. The dialer closes it when the connection
// is over, so an earlier end is the peer's death.
type channel struct {
	socket sys.FD
	peer   ibcm.Peer
	conn   *ibcm.Conn // It is nil until a request is admitted.
}

func (m *RoCE) closeSocket(socket *sys.FD) {
	if *socket != sys.NoFD {
		m.watcher.Remove(*socket)
		socket.Close()
		*socket = sys.NoFD
	}
}

// listenLocal takes a port's name, and then looks for a Wildcard's door.
func (m *RoCE) listenLocal(c *portClaim, service ibcm.Service) (err error) {
	c.socket, err = m.Neighbours.Listen(m.socketName(service))
	if err != nil {
		return err
	}
	err = m.watcher.Add(c.socket, func() { m.acceptLocal(c, service.Local) })
	if err == nil && held(m.dialDoor(service)) {
		err = syscall.EADDRINUSE
	}
	if err != nil {
		m.closeSocket(&c.socket)
	}
	return err
}

func (m *RoCE) acceptLocal(c *portClaim, local provider.GID) {
	m.Lock()
	defer m.Unlock()
	for i := 0; i < localBatch && c.socket != sys.NoFD; i++ {
		socket, err := c.socket.Accept()
		switch {
		case err == sys.ErrNothing:
			return
		case err != nil: // The socket stays readable, and would be served without a pause.
			m.watcher.Mute(c.socket, true)
			m.AfterFunc(acceptPause, func() { m.resumePort(c) })
			return
		case socket.SameUser():
			m.newChannel(socket, ibcm.Peer{Local: local}) // If this fails, the dialer sees the end.
		default:
			socket.Close()
		}
	}
}

func (m *RoCE) resumePort(c *portClaim) {
	m.Lock()
	defer m.Unlock()
	if c.socket != sys.NoFD {
		m.watcher.Mute(c.socket, false)
	}
}

// dialLocal returns a channel to a port of this host, or nil if the wire must be taken.
func (m *RoCE) dialLocal(peer ibcm.Peer, service ibcm.Service) (*channel, error) {
	socket, atDoor, err := m.dialPort(service)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) && m.Table.IsLocal(peer.Remote):
		return nil, ibcm.Refused(peer.Remote, service.ID)
	case errors.Is(err, syscall.ECONNREFUSED) || err == world.ErrAlone:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reach the port's owner on this host: %w", err)
	case m.Options.NoShm || !socket.SameUser():
		socket.Close()
		return nil, nil
	}
	if atDoor { // If this fails the owner has gone, which the channel shows.
		socket.Send(portshare.Knock{Errand: portshare.Dialling, Local: m.Zoned(peer.Remote.Addr())}.Append(nil))
	}
	return m.newChannel(socket, peer)
}

// dialPort connects to a port's name, or to the door of the Wildcard that has the port.
func (m *RoCE) dialPort(service ibcm.Service) (socket sys.FD, atDoor bool, err error) {
	socket, err = m.Neighbours.Dial(m.socketName(service))
	if !errors.Is(err, syscall.ECONNREFUSED) || !m.Table.IsLocal(service.Local) {
		return socket, false, err
	}
	socket, err = m.dialDoor(service)
	return socket, true, err
}

func (m *RoCE) newChannel(socket sys.FD, peer ibcm.Peer) (*channel, error) {
	m.lastChannel++
	peer.Channel = m.lastChannel
	ch := &channel{socket: socket, peer: peer}
	if err := m.watcher.Add(socket, func() { m.receiveLocal(ch) }); err != nil {
		socket.Close()
		return nil, err
	}
	m.channels[peer.Channel] = ch
	return ch, nil
}

func (m *RoCE) sendLocal(p ibcm.Packet) {
	if ch := m.channels[p.Peer.Channel]; ch != nil {
		frame := append(make([]byte, 0, frameSize), frameVersion)
		ch.socket.Send(p.Append(append(frame, p.Peer.Local[:]...)))
	}
}

func (m *RoCE) receiveLocal(ch *channel) {
	m.Lock()
	defer m.Unlock()
	var buf [frameSize + 1]byte // The extra byte shows a longer frame.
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
		m.flush()
		if err != nil {
			m.hangUp(ch, err)
		}
	}
}

// refusalFrame tells a dialer why a Wildcard cannot serve it.
func refusalFrame(why error) []byte {
	frame := append([]byte{refusalMark}, why.Error()...)
	return frame[:min(len(frame), frameSize)]
}

func (m *RoCE) takeFrame(ch *channel, frame []byte) error {
	if frame[0] == refusalMark {
		return provider.Errorf(provider.ErrRefused, "connection refused: the port's owner on this host says %q", frame[1:])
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
	m.engine.Receive(m.now(), ch.peer, datagram)
	return nil
}

// hangUp closes a channel, and ends its connection for a cause, which may be nil if
// nobody waits for it.
func (m *RoCE) hangUp(ch *channel, cause error) {
	m.closeSocket(&ch.socket)
	delete(m.channels, ch.peer.Channel)
	if ch.conn != nil {
		m.engine.Sever(m.now(), ch.conn, cause)
	}
}
