package portshare

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"github.com/weft/weft/internal/sys"
)

// Mail carries packets that reached the wrong member. Each piece has a connection of
// its own, since only a connection tells the sender which user will read it. That is
// slow, but needed only while an index is out of date, or for a run with mixed keys.

// Mail starts with the version, traffic class, hop limit, source port, segment size
// and source address.
const mailHeaderSize = 3 + 2 + 2 + 16

// mailbox is the memory that mail is read into.
type mailbox struct {
	buffer    []byte
	datagrams [1]sys.Datagram
}

func appendMail(b []byte, d *sys.Datagram) []byte {
	b = append(b, steerVersion, d.TrafficClass, d.HopLimit)
	b = binary.BigEndian.AppendUint16(b, d.Port)
	b = binary.BigEndian.AppendUint16(b, uint16(d.Segment))
	return append(append(b, d.Peer[:]...), d.Data...)
}

func parseMail(b []byte) (sys.Datagram, bool) {
	if len(b) < mailHeaderSize || b[0] != steerVersion {
		return sys.Datagram{}, false
	}
	return sys.Datagram{
		Envelope: sys.Envelope{
			TrafficClass: b[1],
			HopLimit:     b[2],
			Port:         binary.BigEndian.Uint16(b[3:]),
			Segment:      int(binary.BigEndian.Uint16(b[5:])),
			Peer:         [16]byte(b[7:]),
		},
		Data: b[mailHeaderSize:],
	}, true
}

// space returns the empty buffer, which most sockets never need.
func (m *mailbox) space() []byte {
	if m.buffer == nil {
		m.buffer = make([]byte, 0, mailHeaderSize+sys.MaxDatagram)
	}
	return m.buffer
}

// PassOn gives a run of packets with one key to its owner, or to a door, and reports whether they
// were somebody else's. Only the goroutine that receives calls it, so it needs no lock.
func (s *Share) PassOn(key Key, run *sys.Datagram) bool {
	if key == NoKey || s.Owns(key) {
		return false
	}
	return s.forward(key, run) || Request(s.destination(), run)
}

// forward passes packets on to the owner of their key, and reports whether there is
// one. If the owner is stopped or slow they are lost, as on a wire.
func (s *Share) forward(key Key, d *sys.Datagram) bool {
	conn, err := sys.Dial(s.names.key(key))
	if err != nil {
		return err == syscall.EAGAIN
	}
	defer conn.Close()
	if !conn.SameUser() {
		return false
	}
	if conn.Send(appendMail(s.mail.space(), d)) == nil {
		packets := 1
		if d.Segment > 0 {
			packets = (len(d.Data) + d.Segment - 1) / d.Segment
		}
		s.Forwarded.Add(uint64(packets))
	}
	return true
}

// expectMail reads a connection's mail once its sender has written it.
func (s *Share) expectMail(conn sys.FD) {
	s.Side.adopt(conn, func() Arrival {
		buffer := s.mail.space()
		n, err := conn.ReadMessage(buffer[:cap(buffer)])
		if err == sys.ErrNothing {
			return Arrival{}
		}
		s.Side.drop(conn)
		d, ok := parseMail(buffer[:max(n, 0)])
		if !ok {
			return Arrival{}
		}
		s.doubt()
		s.mail.datagrams[0] = d
		return Arrival{s.local.As16(), s.mail.datagrams[:]}
	})
}

// DialOwner connects to the socket that has claimed a key on an address of this host. A
// link-local address has its interface's name as its zone.
func DialOwner(local netip.Addr, key Key) (sys.FD, error) {
	ifindex, err := sys.ZoneIndex(local)
	if err != nil {
		return sys.NoFD, err
	}
	return sys.Dial(namesFor(local.WithZone(""), ifindex).key(key))
}
