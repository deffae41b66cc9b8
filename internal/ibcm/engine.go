// Package ibcm is the protocol of InfiniBand's communication manager, as librdmacm
// uses it. It does no I/O and reads no clock: it takes messages and the time, and
// gives messages, events and its next deadline. It is not safe for concurrent use.
package ibcm

import (
	"container/list"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

// Limits.
const (
	// MaxConns bounds the connections and requests that are under way.
	MaxConns = 1 << 16
	// MaxTimeWait bounds those that are remembered after their end. The oldest go first.
	MaxTimeWait = 1 << 13
)

// Times.
const (
	firstRetry   = 200 * time.Millisecond // It doubles up to slowestRetry.
	slowestRetry = time.Second
	// Patience is how long a peer may be silent, unless its MRA asks for more.
	Patience = 10 * time.Second
	// MaxPatience is how long MRAs can put off an answer.
	MaxPatience = 2 * time.Minute
	// DecisionTime is how long the program may leave a request undecided.
	DecisionTime = time.Minute
	// TimeWait is how long an ended connection still answers duplicates.
	TimeWait = 30 * time.Second
)

// Peer is the other side of an exchange, and the way to it.
type Peer struct {
	Local, Remote provider.GID
	Channel       uint64 // The wire is 0, and the others mean something to the engine's user.
}

// Host is what an engine needs to know of its surroundings.
type Host interface {
	Random() uint32
	// Agent returns an ID whose bits above portshare.AgentBits bring a peer's answers here.
	// Those bits are not all zero.
	Agent(Peer) mad.ID
	// MTU returns the largest MTU towards a peer.
	MTU(Peer) provider.MTU
	// Dropped counts a request that is ignored.
	Dropped()
	// Presence says whether a connection's silent peer still exists.
	Presence(*Conn) Presence
	// Probe reports whether a QP has heard from its peer since the last call. If not, it has the
	// QP ask for an acknowledgement.
	Probe(provider.QPN) bool
}

// Packet is a message to send.
type Packet struct {
	Peer         Peer
	TrafficClass uint8
	mad.Datagram
}

// Event says what has become of a connection.
type Event struct {
	Type    provider.CMEventType
	Conn    *Conn
	Owner   any // This is the Conn's, or for a request its listener's.
	Private []byte
	Err     error
}

// Service is what a listener serves.
type Service struct {
	Local provider.GID
	ID    mad.ServiceID
}

// Listener takes the requests for some services.
type Listener struct {
	Owner   any
	Backlog int
	pending int // So many requests are neither decided nor closed.
}

// remote names something of a peer's: a connection by its ID, or a QP by its number.
type remote[T comparable] struct {
	peer Peer
	name T
}

// Engine holds the connections of one device.
type Engine struct {
	// Floor is the least time after which it gives up on a peer, or on the program.
	Floor time.Duration

	host      Host
	listeners map[Service]*Listener
	conns     map[mad.ID]*Conn         // All are here by their own ID, those in time-wait too.
	requests  map[remote[mad.ID]]*Conn // These are the passive ones among them.
	qps       map[remote[uint32]]*Conn // These are the passive ones that have not ended.
	timers    timers
	ended     list.List // These are the *Conn in time-wait, the oldest first.

	packets []Packet
	events  []Event
}

// New returns an engine with no listeners.
func New(host Host) *Engine {
	return &Engine{
		host: host, listeners: map[Service]*Listener{}, conns: map[mad.ID]*Conn{},
		requests: map[remote[mad.ID]]*Conn{}, qps: map[remote[uint32]]*Conn{},
	}
}

// Listen gives a service's requests to l.
func (e *Engine) Listen(s Service, l *Listener) { e.listeners[s] = l }

// Unlisten undoes Listen. Requests that have arrived stay.
func (e *Engine) Unlisten(s Service) { delete(e.listeners, s) }

// Drain hands over what has gathered since it was last called.
func (e *Engine) Drain() ([]Packet, []Event) {
	packets, events := e.packets, e.events
	e.packets, e.events = nil, nil
	return packets, events
}

// Disconnecting reports whether a DREQ on the wire still waits for its answer.
func (e *Engine) Disconnecting() bool {
	for _, c := range e.timers {
		if c.state == dreqSent && c.Peer.Channel == 0 {
			return true
		}
	}
	return false
}

// Receive takes a message.
func (e *Engine) Receive(now time.Time, from Peer, d mad.Datagram) {
	switch m := d.Message.(type) {
	case *mad.REQ:
		e.receiveREQ(now, from, d.TID, m)
	case *mad.MRA:
		e.receiveMRA(now, from, d.TID, m)
	case *mad.REJ:
		e.receiveREJ(now, from, m)
	case *mad.REP:
		e.receiveREP(from, d.TID, m)
	case *mad.RTU:
		e.receiveRTU(from, m)
	case *mad.DREQ:
		e.receiveDREQ(now, from, d.TID, m)
	case *mad.DREP:
		e.receiveDREP(now, from, m)
	case *mad.SIDRReq:
		e.receiveSIDRReq(now, from, d.TID, m)
	case *mad.SIDRRep:
		e.receiveSIDRRep(now, from, m)
	}
}

// reply answers a message without keeping any state.
func (e *Engine) reply(to Peer, tid mad.TID, m mad.Message) {
	e.packets = append(e.packets, Packet{Peer: to, Datagram: mad.Datagram{TID: tid, Message: m}})
}

func (e *Engine) send(c *Conn, m mad.Message) {
	e.packets = append(e.packets, Packet{c.Peer, c.trafficClass, mad.Datagram{TID: c.tid, Message: m}})
}

func (e *Engine) raise(c *Conn, t provider.CMEventType, private []byte) {
	e.events = append(e.events, Event{Type: t, Conn: c, Owner: c.Owner, Private: private})
}

// Unserved returns what an engine with no listener and no connection answers to a message. Such
// an engine asks its host nothing.
func Unserved(now time.Time, from Peer, d mad.Datagram) []Packet {
	e := New(nil)
	e.Receive(now, from, d)
	return e.packets
}
